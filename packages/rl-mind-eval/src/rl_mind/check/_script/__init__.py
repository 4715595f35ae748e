"""Running an unedited script or notebook, in a process made for the purpose."""

from ._run import Script
from ._workplace import Workplace

__all__ = ["Script", "Workplace"]
