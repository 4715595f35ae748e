"""Reading a program's targets exactly, with values planted in its networks and no learning."""

from ._order import Reading, read_targets

__all__ = ["Reading", "read_targets"]
