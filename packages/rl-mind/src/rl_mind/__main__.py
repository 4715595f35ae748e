"""The command line: `rl-mind`, or `python -m rl_mind`."""

import argparse
import importlib
import json
import sys
from collections.abc import Sequence
from pathlib import Path

_EXAMPLES = Path(__file__).with_name("examples")
_NAMES = sorted({file.stem for file in _EXAMPLES.glob("[!_]*.py")} - {"scenarios"})


def main(args: Sequence[str] | None = None) -> None:
    """Do what `args` say; by default, the process's own arguments."""
    args = sys.argv[1:] if args is None else args
    if args and args[0] == "train":  # Its flags are the example's to read.
        _train(list(args[1:]))
        return
    parser = argparse.ArgumentParser("rl-mind", description="Train, copy and play the examples.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="run an example; by default, PPO on CartPole")
    copy = commands.add_parser("copy", help="write an example into this folder, to edit and run")
    copy.add_argument("name", help=f"one of: {', '.join(_NAMES)}")
    play = commands.add_parser(
        "play",
        help="test the best actor of a run",
        description="Test the best actor of a run. This runs the script.py in its folder.",
    )
    play.add_argument("folder", nargs="?", type=Path, help="by default, the latest under outputs/")
    play.add_argument("--episodes", type=int, help="how many to play (default: 100)")
    play.add_argument("--video", action="store_true", help="also record one as an mp4")
    play.add_argument("--seed", type=int, help="which one of a stack (default: the first)")
    chosen = parser.parse_args(args or ["--help"])
    if chosen.command == "copy":
        _copy(chosen.name)
    else:
        _play(chosen.folder, chosen.episodes, chosen.video, chosen.seed)


def _train(flags: list[str]) -> None:
    if flags in (["-h"], ["--help"]):
        print(f"usage: rl-mind train [{' | '.join(_NAMES)}] [flags]")
        print("The default is ppo, with these flags:")
    name = _checked(flags.pop(0)) if flags and not flags[0].startswith("-") else "ppo"
    example, prog = importlib.import_module(f"rl_mind.examples.{name}"), f"rl-mind train {name}"
    if name == "compare":  # A sweep of many runs, with a `main` of its own.
        example.main(flags, prog=prog)
    else:
        example.main(example.train, example.Config, vars(example).get("tuned"), flags, prog=prog)


def _copy(name: str) -> None:
    target = Path(f"{_checked(name)}.py")
    source = (_EXAMPLES / target).read_bytes()
    try:
        with target.open("xb") as file:
            file.write(source)
    except FileExistsError:
        sys.exit(f"error: {target} already exists. Rename it, or go to another folder.")
    except OSError as error:
        sys.exit(f"error: cannot write {target}: {error.strerror}.")
    print(f"Wrote {target}. Edit it, and run: python {target}")


def _play(folder: Path | None, episodes: int | None, video: bool, seed: int | None) -> None:
    import gymnasium

    from rl_mind.checkpoint import CheckpointError
    from rl_mind.experiment import TEST_EPISODES, UsageError, play

    sys.path.append(str(Path.cwd()))  # The run's script may import files that lay beside it.
    episodes = TEST_EPISODES if episodes is None else episodes
    try:
        print(json.dumps(play(folder, episodes=episodes, video=video, seed=seed)))
    except (UsageError, CheckpointError, gymnasium.error.Error) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: the run needs {error.name}. Install it, or play from the folder with it.")


def _checked(name: str) -> str:
    name = name.removesuffix(".py")
    if name not in _NAMES:
        sys.exit(f"error: there is no example named {name!r}. Choose from: {', '.join(_NAMES)}.")
    return name


if __name__ == "__main__":
    main()
