"""Refusing sizes that the machine cannot hold, before they fill its memory."""

import math
import os
import sys
from typing import Any

import numpy as np
from gymnasium import Space

from rl_mind.batched._integers import checked_int

MAX_COPIES = 10_000_000
# A copy with a generator of its own: that, its draws made ahead and its share of the arrays.
COPY_BYTES = 3000


class TooLargeError(ValueError, MemoryError):
    """An argument asks for more memory than there is."""


def checked_copies(name: str, value: object, bytes_each: int = COPY_BYTES) -> int:
    """Return `value` as a number of copies that fit in memory."""
    count = checked_int(name, value, 1)
    if count > MAX_COPIES:
        raise TooLargeError(
            f"{name} must be at most {MAX_COPIES:,}, got {count:,}: use fewer copies"
        )
    check_fits(f"{name}={count:,}", count * bytes_each)
    return count


def observation_bytes(space: Space[Any]) -> int:
    """What one copy's observations take: its space's bounds, and the arrays of a step."""
    return 5 * math.prod(space.shape or ()) * np.dtype(space.dtype).itemsize


def check_fits(what: str, n_bytes: int) -> None:
    """Refuse `what`, which takes about `n_bytes`, if this process cannot have that much."""
    if n_bytes > (limit := _memory()):
        raise TooLargeError(
            f"{what} would take about {n_bytes / 1e9:,.1f} GB, but this process can have at most "
            f"{limit / 1e9:,.1f} GB of memory: make it smaller"
        )


def _memory() -> float:
    if sys.platform == "win32":
        return math.inf
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return physical if cap == resource.RLIM_INFINITY else min(cap, physical)
