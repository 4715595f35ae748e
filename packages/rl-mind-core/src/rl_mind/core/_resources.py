"""Refusing a size that cannot fit, before the machine starts to swap."""

import math
import os
import sys

_ALWAYS_FITS = 2**26  # Spares the usual sizes, and torch.compile, the system calls.


class TooLargeError(ValueError, MemoryError):
    """An argument asks for more memory than there is."""


def check_memory(size: float, what: str, remedy: str) -> None:
    """Raise if `what` needs `size` bytes, and the machine, or this process's cap, has fewer."""
    if size > _ALWAYS_FITS and size > (available := _memory()):
        raise TooLargeError(
            f"{what} would take {size / 1e9:,.1f} GB, and there are {available / 1e9:,.1f} GB of "
            f"memory. {remedy}"
        )


def _memory() -> float:
    if sys.platform == "win32":
        return math.inf  # Windows refuses a large allocation at once, by itself.
    import resource

    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return physical if cap == resource.RLIM_INFINITY else min(physical, cap)
