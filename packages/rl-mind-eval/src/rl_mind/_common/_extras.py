"""Imports of the optional libraries, with the install command when one is missing."""

import importlib
from types import ModuleType


def require(module: str, purpose: str) -> ModuleType:
    """Import `module`, or raise an `ImportError` that says how to get it for `purpose`."""
    library = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or library).partition(".")[0] != library:
            raise
        name = "pillow" if library == "PIL" else library.lower().replace("_", "-")
        raise ImportError(
            f"{purpose} needs {name}, which is not installed. Run: pip install {name}"
        ) from error
