"""What a saved environment's arguments must have in common with those of the one that loads it."""

import hashlib
import os
from collections.abc import Mapping
from numbers import Real

import numpy as np


def numeric_arguments(kwargs: Mapping[str, object]) -> dict[str, float]:
    return {key: float(value) for key, value in kwargs.items() if isinstance(value, Real)}


def other_arguments(kwargs: Mapping[str, object]) -> dict[str, str]:
    """Words, maps and tables, or their digests. Paths and rendering may rightly differ."""
    found = {}
    for key, value in kwargs.items():
        is_path = isinstance(value, str) and (os.sep in value or os.path.exists(value))  # noqa: PTH110
        if (
            "render" in key
            or "camera" in key
            or is_path
            or value is None
            or isinstance(value, Real)
        ):
            continue
        if (text := _text(value)) is not None:
            found[key] = text if len(text) <= 60 else hashlib.sha256(text.encode()).hexdigest()[:16]
    return found


def _text(value: object) -> str | None:
    """The content of plain data, or `None` for any other object."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif hasattr(value, "to_text"):  # A map of GridWorld's.
        value = value.to_text()
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_text(item) or '?' for item in value)}]"
    if isinstance(value, Real):
        return repr(float(value))
    return repr(value) if isinstance(value, str | bytes | None) else None
