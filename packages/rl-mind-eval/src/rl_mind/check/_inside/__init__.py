"""Watching a program from inside, through torch's hooks."""

from ._updates import Updates
from ._watch import Watch

__all__ = ["Updates", "Watch"]
