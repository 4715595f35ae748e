"""The user's own code: loading a script, what a function reaches, and whether it has changed."""

from ._files import Files, imported_files, loaded_source, modules_named_in
from ._importing import fresh_modules, refuse_while_loading, script_module, served_from
from ._places import MISSING, Place, globals_in, is_own, is_own_file, reach
from ._record import (
    SWEEPS_CODE,
    CodeRecord,
    changes,
    checked_for_leaks,
    edited_since_import,
    leak_check_key,
    record_of,
)
from ._remembered import is_remembered, remember

__all__ = [
    "MISSING",
    "SWEEPS_CODE",
    "CodeRecord",
    "Files",
    "Place",
    "changes",
    "checked_for_leaks",
    "edited_since_import",
    "fresh_modules",
    "globals_in",
    "imported_files",
    "is_own",
    "is_own_file",
    "is_remembered",
    "leak_check_key",
    "loaded_source",
    "modules_named_in",
    "reach",
    "record_of",
    "refuse_while_loading",
    "remember",
    "script_module",
    "served_from",
]
