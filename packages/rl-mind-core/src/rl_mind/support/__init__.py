"""Questions to ask of a space or an actor, and two errors that several blocks raise."""

from rl_mind.core._checks import NotFiniteError
from rl_mind.core._members import MixingError
from rl_mind.core._memory import is_recurrent
from rl_mind.nn._encoder import is_bounded, is_image, is_vector

__all__ = ["MixingError", "NotFiniteError", "is_bounded", "is_image", "is_recurrent", "is_vector"]
