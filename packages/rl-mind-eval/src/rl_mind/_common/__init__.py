"""What several parts of rl-mind-eval need. Importing it loads no torch."""

from ._errors import UsageError as UsageError
from ._extras import require as require
from ._json import as_json as as_json
from ._json import json_number as json_number
from ._seeding import checked_seed as checked_seed
from ._seeding import derive_seed as derive_seed
from ._seeding import is_integer as is_integer
from ._seeding import isolated as isolated
from ._seeding import matmul_precision as matmul_precision
from ._seeding import seed_everything as seed_everything
