"""Training many seeds at once, as a stack of independent agents."""

from rl_mind.core._members import LeakError
from rl_mind.stacking._independence import check_independence
from rl_mind.stacking._stack import Stack

__all__ = ["LeakError", "Stack", "check_independence"]
