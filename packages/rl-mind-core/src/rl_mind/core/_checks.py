"""Checks of numeric arguments, so that every module words its refusals alike."""

import math
import numbers
from typing import SupportsFloat, TypeGuard


class NotFiniteError(ValueError, FloatingPointError):
    """Training has met NaN or infinity, and cannot go on."""


def _is_number(value: object) -> TypeGuard[SupportsFloat]:
    # `isinstance` with a protocol takes longer than the operations that we check for.
    return hasattr(type(value), "__float__")


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int. NumPy integers and whole floats such as `1e6` pass."""
    if type(value) is int and value >= minimum:
        return value
    expected = f"{name} must be a whole number of at least {minimum}, got {value!r}"
    if isinstance(value, bool) or not _is_number(value):
        raise TypeError(expected)
    if not float(value).is_integer() or float(value) < minimum:
        raise ValueError(expected)
    return int(value) if isinstance(value, numbers.Integral) else int(float(value))


def number_between(name: str, value: object, low: float, high: float = math.inf) -> float:
    """Return `value` as a finite float in `[low, high]`."""
    if _is_number(value):
        number = float(value)
        if low <= number <= high and math.isfinite(number):
            return number
    bounds = f"of at least {low}" if high == math.inf else f"between {low} and {high}"
    error = ValueError if _is_number(value) else TypeError
    raise error(f"{name} must be a finite number {bounds}, got {value!r}")
