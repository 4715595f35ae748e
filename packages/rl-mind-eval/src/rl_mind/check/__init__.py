"""Finding the bug in a learning algorithm, by training it on tiny tasks with known answers."""

import importlib
from typing import TYPE_CHECKING

from ._file import check_file
from ._marks import Mark, check_class
from ._report import Finding, Report

if TYPE_CHECKING:
    from ._check import check
    from ._contract import Learned, Task
else:
    # These need torch, which `check_file` leaves to the process that it starts.
    _LAZY = {"check": "_check", "Learned": "_contract", "Task": "_contract"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = ["Finding", "Learned", "Mark", "Report", "Task", "check", "check_class", "check_file"]
