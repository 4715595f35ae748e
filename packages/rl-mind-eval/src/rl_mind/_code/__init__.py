"""The user's own code: what a function reaches, which files it imports, and running a copy."""

from ._files import Files, imported_files, loaded_source, modules_named_in
from ._importing import fresh_modules, served_from
from ._places import MISSING, Place, globals_in, is_own, is_own_file, names_in, reach
from ._remembered import is_remembered, remember

__all__ = [
    "MISSING",
    "Files",
    "Place",
    "fresh_modules",
    "globals_in",
    "imported_files",
    "is_own",
    "is_own_file",
    "is_remembered",
    "loaded_source",
    "modules_named_in",
    "names_in",
    "reach",
    "remember",
    "served_from",
]
