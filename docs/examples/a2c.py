"""Runs `rl-mind train a2c`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.a2c import *

if __name__ == "__main__":
    _main(["train", "a2c", *sys.argv[1:]])
