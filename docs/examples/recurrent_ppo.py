"""Runs `rl-mind train recurrent_ppo`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.recurrent_ppo import *

if __name__ == "__main__":
    _main(["train", "recurrent_ppo", *sys.argv[1:]])
