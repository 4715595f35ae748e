"""Imports of the optional libraries, with the install command when one is missing."""

import gc
import importlib
import sys
from types import ModuleType


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, or raise an `ImportError` that says how to get it for `purpose`."""
    library = module.partition(".")[0]
    try:
        return _imported(module)
    except ModuleNotFoundError as error:
        if (error.name or library).partition(".")[0] != library:
            raise
        name = "pillow" if library == "PIL" else library.lower().replace("_", "-")
        raise ImportError(
            f"{purpose} needs {name}, which is not installed. Run: pip install {name}"
        ) from error


def _imported(module: str) -> ModuleType:
    """`module`, with no search for garbage among its objects, which takes a third of an import."""
    if module in sys.modules or not gc.isenabled():
        return importlib.import_module(module)
    try:
        gc.disable()
        return importlib.import_module(module)
    finally:
        gc.freeze()  # With `unfreeze`, this counts them as old. New ones would cause a full search.
        gc.unfreeze()
        gc.enable()
