"""Runs `rl-mind train [name] [flags]`."""

import sys

from rl_mind.__main__ import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
