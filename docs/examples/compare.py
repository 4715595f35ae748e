"""Runs `rl-mind train compare`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.compare import *

if __name__ == "__main__":
    _main(["train", "compare", *sys.argv[1:]])
