"""Configs as JSON data, to store them and to notice when one has changed."""

import dataclasses
import enum
import functools
import inspect
import math
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any


def describe(config: Any, name: str) -> tuple[str | None, Any]:
    """Return the class of a config (None unless it is a dataclass), and its content as JSON."""
    data = _as_json(config, f"configs[{name!r}]")
    return (data.pop("__class__") if _is_dataclass(config) else None), data


def differences(old: Any, new: Any, where: str = "") -> list[str]:
    """List what differs between two pieces of JSON data, as `lr: 0.001 -> 0.01`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{where or 'value'}: {old!r} -> {new!r}"]
    found = []
    for key in old | new:
        path = f"{where}.{key}" if where else key
        if key not in old or key not in new:
            found.append(f"{path}: {'removed' if key in old else 'added'}")
        else:
            found += differences(old[key], new[key], path)
    return found


def json_number(value: float) -> float | str:
    """Return a float for strict JSON, which has no NaN or infinity: those become text."""
    return float(value) if math.isfinite(value) else str(float(value))


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


def _as_json(value: Any, where: str) -> Any:
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, float):
        return json_number(value)
    if value is None or isinstance(value, bool | int | str):
        return value
    if _is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return _as_json({"__class__": type(value).__name__} | fields, where)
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
        # A lambda or a closure can change without its name doing so.
        if value.__name__ != "<lambda>" and not getattr(value, "__closure__", None):
            return f"{value.__module__}.{value.__name__}"
    elif hasattr(value, "tolist"):
        return _as_json(value.tolist(), where)
    elif " at 0x" not in repr(value):
        return repr(value)
    raise TypeError(
        f"{where} is {value!r}, in which a change would go unnoticed. Use plain values, "
        "dataclasses, classes, top-level functions or functools.partial."
    )
