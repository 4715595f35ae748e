"""Helpers that do the right thing in a script, in Jupyter and on Colab."""

import sys

from rl_mind.notebook._folders import outputs_directory, run_directory
from rl_mind.notebook._frontend import (
    is_notebook,
    setup_tensorboard,
    silence_known_warnings,
    video_display,
)

# Where stored pickles look for these names.
sys.modules[f"{__name__}._display"] = sys.modules[__name__]

__all__ = [
    "is_notebook",
    "outputs_directory",
    "run_directory",
    "setup_tensorboard",
    "silence_known_warnings",
    "video_display",
]
