"""Checks of plain arguments, so that each mistake has one message; warnings; read-only arrays."""

import math
import numbers
import sys
import warnings
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._inputs import checked_int

ScalarT = TypeVar("ScalarT", bound=np.generic)


def checked_seed(name: str, value: object) -> int | None:
    """Return a seed as the plain int that Gymnasium wants, or None."""
    return None if value is None else checked_int(name, value, 0)


def checked_float(name: str, value: object, bounds: tuple[float, float] | None = None) -> float:
    """Return `value` as a finite float, within `bounds` if given."""
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    if bounds is not None and not bounds[0] <= float(value) <= bounds[1]:
        raise ValueError(f"{name} must be from {bounds[0]} to {bounds[1]}, got {value!r}")
    return float(value)


def checked_flag(name: str, value: object) -> bool:
    """Return `value` as a bool; a string such as "False" is refused, not read as true."""
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def number_array(name: str, value: object) -> NDArray[Any]:
    """Return `value` as an array of bools, ints or floats."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be numbers in rows of equal length: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, got {value!r:.80}")
    return array


def warn(message: str) -> None:
    """Warn at the user's own line, however many library calls lie between."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("rl_mind", "gymnasium")):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def read_only(array: NDArray[ScalarT]) -> NDArray[ScalarT]:
    """Return a read-only view of `array`, which nothing else may go on to change."""
    array.flags.writeable = False
    return array.view()


def refuse_rendering(render_mode: object) -> None:
    """For an environment with no picture, to which programs often pass `render_mode=None`."""
    if render_mode is not None:
        raise ValueError("this environment has no picture: leave out render_mode")
