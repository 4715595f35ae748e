"""Refusing sizes that the machine cannot hold, before they fill its memory."""

import math
import os
import sys

import torch

_ALWAYS_FITS = 2**26  # Spares the usual sizes, and torch.compile, the system calls.


def check_fits(what: str, n_bytes: int) -> None:
    """Refuse `what`, which takes `n_bytes`, if it is to be built on the CPU and cannot fit."""
    if n_bytes < _ALWAYS_FITS:
        return
    if n_bytes > (limit := _memory()) and torch.get_default_device().type == "cpu":
        raise ValueError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, but this process can have at most "
            f"{limit / 1e9:,.1f} GB of memory: make it smaller"
        )


def _memory() -> float:
    if sys.platform == "win32":
        return math.inf  # It refuses at once what it cannot commit.
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return physical if cap == resource.RLIM_INFINITY else min(cap, physical)
