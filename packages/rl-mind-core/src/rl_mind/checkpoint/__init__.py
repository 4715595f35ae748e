"""Save a whole training run to one file, and resume it bit for bit."""

from ._archive import CheckpointError
from ._fresh import InexactResumeWarning, allow_fresh_episodes
from ._interrupt import defer_interrupt
from ._transaction import load, read, save

__all__ = [
    "CheckpointError",
    "InexactResumeWarning",
    "allow_fresh_episodes",
    "defer_interrupt",
    "load",
    "read",
    "save",
]
