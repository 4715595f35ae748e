"""Runs `rl-mind train ddpg`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.ddpg import *

if __name__ == "__main__":
    _main(["train", "ddpg", *sys.argv[1:]])
