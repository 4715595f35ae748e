"""Runs `rl-mind train drqn`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.drqn import *

if __name__ == "__main__":
    _main(["train", "drqn", *sys.argv[1:]])
