"""Configs as JSON data, to store them and to notice when one has changed."""

import dataclasses
import enum
import functools
import inspect
import math
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from ._content import CLASS, DIGEST, Json, content, no_content, stored_fields

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")


class Description(NamedTuple):
    """What is stored of a config, under these names.

    Attributes:
        config_class: The name of its class, if it is a dataclass.
        config: The config for people to read, in which an object is only its `repr`.
        config_content: All that it holds. Older runs lack it.
    """

    config_class: str | None
    config: Json
    config_content: Json

    def changes_to(self, new: "Description") -> list[str]:
        """List what differs in `new`: by content, unless one of the two has none."""
        changes = _differences(self.config, new.config)
        if self.config_content is not None and new.config_content is not None:
            exact = _differences(self.config_content, new.config_content)
            changes = exact and (changes or exact)  # The content decides; `config` reads better.
        if self.config_class and new.config_class:
            changes += _differences(self.config_class, new.config_class, "class")
        return changes


def describe(config: object, name: str) -> Description:
    """Describe a config, or raise a `TypeError` if a change in it could not be seen."""
    where = f"configs[{name!r}]"
    try:
        readable, whole = _as_json(config, where), content(config, where)
    except RecursionError:
        raise no_content(where, "nested too deeply, or inside itself") from None
    if not (_is_dataclass(config) and isinstance(whole, dict)):
        return Description(None, readable, whole)
    del whole[CLASS]  # A dict with the same fields is the same config.
    return Description(readable.pop("__class__"), readable, whole)


def _differences(old: Json, new: Json, where: str = "") -> list[str]:
    """List what differs between two pieces of JSON data, as `lr: 0.001 -> 0.01`."""
    if old == new:
        return []
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [f"{where or 'value'}: {_brief(old)} -> {_brief(new)}"]
    if DIGEST in old or DIGEST in new:
        return [f"{where or 'value'}: other content"]
    found = []
    for key in old | new:
        path = f"{where}.{key}" if where else key
        if key not in old or key not in new:
            found.append(f"{path}: {'removed' if key in old else 'added'}")
        else:
            found += _differences(old[key], new[key], path)
    return found


def _brief(data: Json) -> str:
    text = repr(data)
    return text if len(text) <= 200 else f"{text[:200]}..."


def json_number(value: float) -> float | str:
    """Return a float for strict JSON, which has no NaN or infinity: those become text."""
    return float(value) if math.isfinite(value) else str(float(value))


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _as_json(value: Any, where: str) -> Any:
    """Return the readable form. It must not change: older runs have only this to compare."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, float):
        return json_number(value)
    if value is None or isinstance(value, bool | int | str):
        return value
    if _is_dataclass(value):
        return _as_json({"__class__": type(value).__name__} | stored_fields(value), where)
    if isinstance(value, Mapping):
        return {str(key): _as_json(item, f"{where}.{key}") for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_as_json(item, f"{where}[{index}]") for index, item in enumerate(value)]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, functools.partial):
        return _as_json({"call": value.func, "args": value.args, "kwargs": value.keywords}, where)
    if inspect.isclass(value) or inspect.isfunction(value) or inspect.isbuiltin(value):
        if value.__name__ == "<lambda>" or getattr(value, "__closure__", None):
            raise no_content(where, repr(value))  # Its name says nothing of what it does.
        return f"{value.__module__}.{value.__name__}"
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return _as_json(listed, where)
    return _ADDRESS.sub("", repr(value))
