"""Replaying the tensor operations of a function, without its Python."""

from rl_mind.capturing._capture import NotReplayedWarning, capture

__all__ = ["NotReplayedWarning", "capture"]
