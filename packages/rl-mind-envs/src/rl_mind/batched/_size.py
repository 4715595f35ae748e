"""Refusing sizes that the machine cannot hold, before they fill its memory."""

import math
import os
import sys
from typing import Any

import numpy as np
from gymnasium import Space

from rl_mind.batched._inputs import checked_int

MAX_ENVS = 10_000_000
# What an environment takes: its generator, its draws made ahead and its share of the arrays.
ENV_BYTES = 3000


class TooLargeError(ValueError, MemoryError):
    """An argument asks for more memory than there is."""


def checked_num_envs(name: str, value: object, bytes_each: int = ENV_BYTES) -> int:
    """Return `value` as a number of environments that fit in memory."""
    count = checked_int(name, value, 1)
    if count > MAX_ENVS:
        raise TooLargeError(
            f"{name} must be at most {MAX_ENVS:,}, got {count:,}: use fewer environments"
        )
    check_fits(f"{name}={count:,}", count * bytes_each)
    return count


def observation_bytes(space: Space[Any]) -> int:
    """What one environment's observations take: its space's bounds, and the arrays of a step."""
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
