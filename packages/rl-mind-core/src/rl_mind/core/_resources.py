"""Refusing a size that cannot fit, before the machine starts to swap."""

import contextlib
import math
import os
import sys
from pathlib import Path

_ALWAYS_FITS = 2**26  # Spares the usual sizes, and torch.compile, the system calls.


class TooLargeError(ValueError, MemoryError):
    """An argument asks for more memory than there is."""


def check_memory(size: float, what: str, remedy: str) -> None:
    """Raise if `what` needs `size` bytes, and the machine, or a cap on this process, has fewer."""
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
    return min(physical, math.inf if cap == resource.RLIM_INFINITY else cap, *_container_limits())


def _container_limits(root: Path = Path("/")) -> list[int]:
    """Those of this process's control groups, by which Docker and Slurm kill it on Linux."""
    listing, limits = root / "proc/self/cgroup", []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # Versions 1 and 2.
        for level in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            file = root / "sys/fs/cgroup" / controllers / level / name
            with contextlib.suppress(OSError, ValueError):  # It is absent, or says "max".
                limits.append(int(file.read_text()))
    return limits
