"""The distribution's integer check. It is here because importing `rl_mind.envs` registers ids."""

from typing import Any, TypeGuard

import numpy as np


def is_integer(value: object) -> TypeGuard[int | np.integer[Any]]:
    """Whether `value` is a Python or NumPy integer; a bool is not."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def checked_int(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as a Python int in `[low, high]`."""
    if is_integer(value) and value >= low and (high is None or value <= high):
        return int(value)
    expected = f"an integer >= {low}" if high is None else f"an integer from {low} to {high}"
    got = int(value) if is_integer(value) else value
    raise ValueError(f"{name} must be {expected}, got {got!r}")
