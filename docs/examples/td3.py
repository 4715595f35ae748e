"""Runs `rl-mind train td3`. Its source is in packages/rl-mind/src/rl_mind/examples/."""

import sys

from rl_mind.__main__ import main as _main
from rl_mind.examples.td3 import *

if __name__ == "__main__":
    _main(["train", "td3", *sys.argv[1:]])
