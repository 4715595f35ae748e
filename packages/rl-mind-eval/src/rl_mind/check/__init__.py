"""Finding the bug in a learning algorithm, by training it on tiny tasks with known answers."""

from ._check import check
from ._contract import Learned, Task
from ._file import check_file
from ._report import Finding, Report

__all__ = ["Finding", "Learned", "Report", "Task", "check", "check_file"]
