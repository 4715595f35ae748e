"""The command line: `rl-mind`, or `python -m rl_mind`."""

import argparse
import importlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from rl_mind._study_command import compare_command, sweep_command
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
    if args and args[0] == "check":
        from rl_mind._check_command import check_command

        check_command(list(args[1:]))
        return
    if args and args[0] == "sweep":
        sweep_command(list(args[1:]), [name for name in _NAMES if name != "compare"])
        return
    if args and args[0] == "compare":
        compare_command(list(args[1:]))
        return
    parser = argparse.ArgumentParser("rl-mind", description="Train, copy, check, compare and play.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="run an example; by default, PPO on CartPole")
    copy = commands.add_parser("copy", help="write an example into this folder, to edit and run")
    copy.add_argument("name", help=f"one of: {', '.join(_NAMES)}")
    copy.add_argument(
        "--exercise", action="store_true", help="leave out the bodies of its targets and losses"
    )
    commands.add_parser("check", help="look for bugs in a script, or in those of a whole class")
    commands.add_parser("sweep", help="train programs over settings and seeds, and write a report")
    commands.add_parser("compare", help="write a report on runs and studies that exist")
    play = commands.add_parser(
        "play",
        help="test the best actor of a run or a study",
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
