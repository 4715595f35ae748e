"""Named configs for every combination of some values."""

import dataclasses
import enum
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np

from rl_mind._common._content import is_torch_name, stored_fields

from ._store import escaped

ConfigT = TypeVar("ConfigT")

_LONGEST_FOLDER_NAME = 255  # In bytes, on the usual file systems.


def grid(base: ConfigT, /, **lists: Iterable[object]) -> dict[str, ConfigT]:
    """Return a copy of `base` for each combination of the values, by name, ready for `sweep`.

    `grid(config, lr=[0.001, 0.01], gamma=[0.9])` has the names `"lr=0.001, gamma=0.9"` and
    `"lr=0.01, gamma=0.9"`. They follow the order of the keywords, and the last varies fastest.

    Args:
        base: A dataclass instance or a dict, which gives the other fields their values.
        **lists: For each field to vary, its values: a list, a range or a NumPy array.
    """
    fields = _fields(base)
    if not lists:
        raise ValueError("grid needs a field to vary, like grid(base, lr=[0.001, 0.01]).")
    if unknown := [field for field in lists if field not in fields]:
        raise ValueError(f"base has no field {unknown[0]!r} to set. Its fields are {fields}.")
    columns = [_values(field, values) for field, values in lists.items()]
    changes = [dict(zip(lists, values, strict=True)) for values in itertools.product(*columns)]
    names = [", ".join(_settings(change)) for change in changes]
    _check_names(names)
    return {name: _changed(base, change) for name, change in zip(names, changes, strict=True)}


def _fields(base: object) -> list[str]:
    if isinstance(base, dict):
        return list(base)
    if dataclasses.is_dataclass(base) and not isinstance(base, type):
        return [field.name for field in dataclasses.fields(base) if field.init]
    raise TypeError(f"base must be a dataclass instance, like Config(), or a dict, got {base!r}.")


def _values(field: str, values: object) -> list[object]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    # Not a tuple: `hidden=(64, 32)` could as well mean one value.
    if not isinstance(values, list | range):
        raise TypeError(
            f"{field} must be a list of the values to try, got {values!r}. Put them in square "
            "brackets, even if there is only one."
        )
    if not values:
        raise ValueError(f"The list for {field} is empty. Give at least one value.")
    return list(values)


def _changed(base: Any, change: dict[str, object]) -> Any:
    return base | change if isinstance(base, dict) else dataclasses.replace(base, **change)


def _check_names(names: list[str]) -> None:
    counts = Counter(name.casefold() for name in names)  # Some file systems ignore case.
    for name in names:
        if counts[name.casefold()] > 1:
            raise ValueError(
                f"Several configs would be named {name!r}, case aside. Remove the repeated value, "
                "or write the dict of configs yourself, with names that tell them apart."
            )
        if len(escaped(name).encode()) > _LONGEST_FOLDER_NAME:
            raise ValueError(
                f"The name {name!r} is too long for a folder. Set the fields that do not vary in "
                "base, or write the dict of configs yourself, with shorter names."
            )


def _settings(values: Mapping[Any, object]) -> list[str]:
    return [f"{_label(key)}={_label(value)}" for key, value in values.items()]


def _label(value: Any) -> str:
    """Name a value alike in every process. A `repr` may show an address, or a set in hash order."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float):
        return str(float(f"{value:.8g}"))  # So that 0.1 + 0.2 reads 0.3.
    if value is None or isinstance(value, int | str) or is_torch_name(value):
        return str(value)
    if isinstance(value, PurePath):
        return value.as_posix()
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_label, value))})"
    if isinstance(value, set | frozenset):
        return f"({', '.join(sorted(map(_label, value)))})"
    if isinstance(value, Mapping):
        return f"({', '.join(sorted(_settings(value)))})"
    if isinstance(value, functools.partial):
        arguments = [*map(_label, value.args), *_settings(value.keywords)]
        return f"{_label(value.func)}({', '.join(arguments)})"
    if dataclasses.is_dataclass(type(value)):
        return f"{type(value).__name__}({', '.join(_settings(stored_fields(value)))})"
    return str(getattr(value, "__name__", type(value).__name__))
