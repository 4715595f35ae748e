"""The user's own code: loading a script, what a function reaches, and whether it has changed."""

from ._files import Files as Files
from ._files import imported_files as imported_files
from ._files import loaded_source as loaded_source
from ._files import modules_named_in as modules_named_in
from ._importing import fresh_modules as fresh_modules
from ._importing import refuse_while_loading as refuse_while_loading
from ._importing import script_module as script_module
from ._importing import served_from as served_from
from ._places import MISSING as MISSING
from ._places import Place as Place
from ._places import globals_in as globals_in
from ._places import is_own as is_own
from ._places import is_own_file as is_own_file
from ._places import reach as reach
from ._record import SWEEPS_CODE as SWEEPS_CODE
from ._record import CodeRecord as CodeRecord
from ._record import changes as changes
from ._record import checked_for_leaks as checked_for_leaks
from ._record import edited_since_import as edited_since_import
from ._record import leak_check_key as leak_check_key
from ._record import record_of as record_of
from ._remembered import is_remembered as is_remembered
from ._remembered import remember as remember
