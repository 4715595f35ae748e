"""Run an example by name: `hatch run train [name] [flags]`. The default is ppo."""

import runpy
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
NAMES = sorted({file.stem for file in FOLDER.glob("*.py")} - {"train", "reporting", "scenarios"})


def main() -> None:
    flags = sys.argv[1:]
    if flags in (["-h"], ["--help"]):
        print(f"usage: train [{' | '.join(NAMES)}] [flags]\nThe default is ppo, with these flags:")
    name = flags.pop(0) if flags and not flags[0].startswith("-") else "ppo"
    if name not in NAMES:
        sys.exit(f"error: there is no example named {name!r}. Choose from: {', '.join(NAMES)}.")
    sys.argv[1:] = flags
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")


if __name__ == "__main__":
    main()
