"""Runs `rl-mind train q_learning`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.q_learning import *

if __name__ == "__main__":
    _main(["train", "q_learning", *sys.argv[1:]])
