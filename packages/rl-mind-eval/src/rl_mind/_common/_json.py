"""The one JSON form of a config, in which both run folders and sweeps store it."""

import dataclasses
import enum
import functools
import inspect
import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from ._content import no_content, stored_fields


def as_json(value: Any, where: str | None = None) -> Any:
    """Return `value` as strict JSON data. It must not change: stored runs are compared by it.

    If `where` names the value, a function whose name says nothing of what it does is refused.
    """

    def inner(item: object, place: str = "") -> Any:
        return as_json(item, where and where + place)

    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, float):
        return json_number(value)
    if value is None or isinstance(value, bool | int | str):
        return value
    if dataclasses.is_dataclass(type(value)):
        return inner({"__class__": type(value).__name__} | stored_fields(value))
    if isinstance(value, Mapping):
        return {str(key): inner(item, f".{key}") for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [inner(item, f"[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, functools.partial):
        return inner({"call": value.func, "args": value.args, "kwargs": value.keywords})
    if inspect.isclass(value) or inspect.isfunction(value) or inspect.isbuiltin(value):
        if where and (value.__name__ == "<lambda>" or getattr(value, "__closure__", None)):
            raise no_content(where, repr(value))
        return f"{value.__module__}.{value.__name__}"
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return inner(listed)
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def json_number(value: float) -> float | str:
    """Return a float for strict JSON, which has no NaN or infinity: those become text."""
    return float(value) if math.isfinite(value) else str(float(value))
