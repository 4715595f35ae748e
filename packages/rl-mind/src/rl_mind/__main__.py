"""The command line: `rl-mind`, or `python -m rl_mind`."""

import argparse
import importlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rl_mind.examples._exercises import UNCHECKABLE, as_exercise
from rl_mind.examples._variants import standalone_source

_EXAMPLES = Path(__file__).with_name("examples")
_NAMES = sorted({file.stem for file in _EXAMPLES.glob("[!_]*.py")} - {"scenarios"})


def main(args: Sequence[str] | None = None) -> None:
    """Do what `args` say; by default, the process's own arguments."""
    args = sys.argv[1:] if args is None else args
    if args and args[0] == "train":  # Its flags are the example's to read.
        _train(list(args[1:]))
        return
    parser = argparse.ArgumentParser("rl-mind", description="Train, copy, check and play.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="run an example; by default, PPO on CartPole")
    copy = commands.add_parser("copy", help="write an example into this folder, to edit and run")
    copy.add_argument("name", help=f"one of: {', '.join(_NAMES)}")
    copy.add_argument(
        "--exercise", action="store_true", help="leave out the bodies of its targets and losses"
    )
    check = commands.add_parser(
        "check",
        help="look for bugs in the train function of a file",
        description="Look for bugs in the train function of a file. This runs the file. The exit "
        "status is 1 for a bug, 2 if the file cannot be checked, and 3 if the check is undecided.",
    )
    check.add_argument("file", type=Path, help="a copied example, or a file with train(task)")
    kinds = ["discrete", "continuous"]
    check.add_argument("--actions", choices=kinds, help="by default, each that the program takes")
    check.add_argument("--seed", type=int, default=0, help="decides the runs (default: 0)")
    check.add_argument("--steps", type=int, help="the first run's budget, for a slow learner")
    check.add_argument(
        "--patience", type=float, default=30, help="seconds without a step that count as a hang"
    )
    play = commands.add_parser(
        "play",
        help="test the best actor of a run",
        description="Test the best actor of a run. This runs the code in its folder, if that is an "
        "example or from one of your own runs.",
    )
    play.add_argument("folder", nargs="?", type=Path, help="by default, the latest under outputs/")
    play.add_argument("--episodes", type=int, help="how many to play (default: 100)")
    play.add_argument("--video", action="store_true", help="also record one as an mp4")
    play.add_argument("--seed", type=int, help="which one of a stack (default: the first)")
    play.add_argument("--save", type=Path, metavar="FILE", help="keep the episodes as a dataset")
    play.add_argument("--minari", metavar="ID", help="keep them as a local Minari dataset")
    play.add_argument(
        "--trust", action="store_true", help="run the folder's code, whoever wrote it"
    )
    chosen = parser.parse_args(args or ["--help"])
    if chosen.command == "copy":
        _copy(chosen.name, chosen.exercise)
    elif chosen.command == "check":
        _check(chosen, check)
    else:
        _play(chosen)


def _train(flags: list[str]) -> None:
    if flags in (["-h"], ["--help"]):
        print(f"usage: rl-mind train [{' | '.join(_NAMES)}] [flags]")
        print("The default is ppo, with these flags:")
    name = _checked(flags.pop(0)) if flags and not flags[0].startswith("-") else "ppo"
    sys.path.append(str(Path.cwd()))  # For an --env such as myenv:Point-v0.
    example, prog = importlib.import_module(f"rl_mind.examples.{name}"), f"rl-mind train {name}"
    if name == "compare":  # A sweep of many runs, with a `main` of its own.
        example.main(flags, prog=prog)
    else:
        example.main(example.train, example.Config, args=flags, prog=prog)


def _copy(name: str, exercise: bool) -> None:
    target = Path(f"{_checked(name)}.py")
    source = standalone_source(_EXAMPLES / target)
    advice = f"Edit it, and run: python {target}"
    if exercise:
        source, left_out = as_exercise(source)
        if not left_out:
            sys.exit(f"error: {target.stem} has no target or loss to leave out. Drop --exercise.")
        advice = f"To be written, as the docstrings say: {', '.join(left_out)}.\n"
        if target.stem in UNCHECKABLE:
            advice += "rl-mind check cannot check this example, so judge it by its returns.\n"
        else:
            advice += f"Check your work with: rl-mind check {target}\n"
        advice += f"Train with: python {target}"
    try:
        with target.open("xb") as file:
            file.write(source.encode())
    except FileExistsError:
        sys.exit(f"error: {target} already exists. Rename it, or go to another folder.")
    except OSError as error:
        sys.exit(f"error: cannot write {target}: {error.strerror}.")
    print(f"Wrote {target}. {advice}")


def _check(chosen: argparse.Namespace, parser: argparse.ArgumentParser) -> None:
    from rl_mind.check import check_file

    print(f"Checking {chosen.file}, which may take a minute.", file=sys.stderr)
    options = {name: getattr(chosen, name) for name in ("seed", "steps", "patience")}
    try:
        report = check_file(chosen.file, chosen.actions, **options)
    except ValueError as error:  # The program's own errors are findings.
        parser.exit(2, f"error: {error}\n")
    encoding = sys.stdout.encoding or "utf-8"  # It may lack a character of the program's code.
    print(report.encode(encoding, "backslashreplace").decode(encoding))
    if not report.passed:
        sys.exit(1 if report.findings else 3)


def _play(chosen: argparse.Namespace) -> None:
    from rl_mind.experiment import errors_as_messages, play

    given = {name: x for name, x in vars(chosen).items() if name != "command" and x is not None}
    try:
        with errors_as_messages():
            print(json.dumps(play(**given)))
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: the run needs a module ({error}). Install it, or play with --trust from "
            "the folder that has it."
        )


def _checked(name: str) -> str:
    name = name.removesuffix(".py")
    if name not in _NAMES:
        sys.exit(f"error: there is no example named {name!r}. Choose from: {', '.join(_NAMES)}.")
    return name


if __name__ == "__main__":
    main()
