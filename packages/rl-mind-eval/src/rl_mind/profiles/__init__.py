"""Two sizes for a notebook's work: the full run, and a fast one for tests."""

from rl_mind.profiles._profile import Profile

__all__ = ["Profile"]
