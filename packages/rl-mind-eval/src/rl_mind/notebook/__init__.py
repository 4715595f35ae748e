"""Helpers that do the right thing in a script, in Jupyter and on Colab."""

from rl_mind.notebook._folders import outputs_directory, run_directory
from rl_mind.notebook._frontend import (
    is_notebook,
    setup_tensorboard,
    silence_known_warnings,
    video_display,
)

__all__ = [
    "is_notebook",
    "outputs_directory",
    "run_directory",
    "setup_tensorboard",
    "silence_known_warnings",
    "video_display",
]
