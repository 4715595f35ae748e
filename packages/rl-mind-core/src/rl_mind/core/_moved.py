"""Keeping users' pickles open after the private files and classes that they name have moved."""

import pkgutil
import sys
from collections.abc import Mapping
from types import ModuleType


def register_moved(homes: Mapping[str, str]) -> None:
    """Let pickles find each old `"module:Name"` at its new one. The old module must be gone."""
    for old, new in homes.items():
        module, _, name = old.partition(":")
        stand_in = sys.modules.setdefault(module, ModuleType(module))
        setattr(stand_in, name, pkgutil.resolve_name(new))
