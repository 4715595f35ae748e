"""What several parts of rl-mind-eval need. Importing it loads no torch."""

from ._errors import UsageError
from ._extras import require
from ._json import as_json, json_number
from ._seeding import (
    checked_seed,
    derive_seed,
    is_integer,
    isolated,
    matmul_precision,
    seed_everything,
)

__all__ = [
    "UsageError",
    "as_json",
    "checked_seed",
    "derive_seed",
    "is_integer",
    "isolated",
    "json_number",
    "matmul_precision",
    "require",
    "seed_everything",
]
