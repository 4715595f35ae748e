"""A module's plain attributes, such as a Q-table in a dict, which `state_dict` omits."""

import argparse
import dataclasses
import datetime
import enum
import random
import re
import types
from collections import deque
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_TORCHS_OWN = {*vars(nn.Module()), "_compiled_call_impl", "_flat_weights", "_flat_weight_refs"}
_PLAIN = (type(None), bool, int, float, str)
SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_FIXED = (type, types.ModuleType, PurePath, range, slice, complex, np.dtype)
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)
# Their objects, such as spaces, environments and optimisers, are set-up: no actor learns in them.
_LIBRARIES = ("torch", "gymnasium", "rl_mind", "logging", "matplotlib", "tqdm", "wandb")
_LAYERS = ("torch.", "rl_mind.nn.", "rl_mind.stacking.")
_SETTINGS = re.compile(r"(conf|config|cfg|args|params|hp|settings|options|flags)$", re.IGNORECASE)
_NUMPYS_TOO = (torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool)
_SMALL = 256  # Bytes. Such arrays go inline, as a file for each transition would take minutes.


def attributes_of(module: nn.Module, above: set[int] | None = None) -> dict[str, Any]:
    """The plain attributes of `module` and of its parts, as data that a checkpoint can hold."""
    above = above or {id(part) for part in module.modules()}
    return {
        path: {x: entry_of(value, above) for x, value in vars(part).items() if x not in _TORCHS_OWN}
        for path, part in module.named_modules()
    }


def learnt_attributes(module: nn.Module) -> dict[str, Any]:
    """Those of `attributes_of` that training may change, and so not words, paths or configs."""
    found = attributes_of(module)
    for path, part in module.named_modules():
        is_library = type(part).__module__.startswith(_LAYERS)
        found[path] = {
            name: entry
            for name, entry in found[path].items()
            if not (is_library or isinstance(vars(part)[name], str | None))
            and entry[0] not in ("fixed", "unknown", "record", "path")
            and not _is_settings(name, vars(part)[name], entry)
        }
    return {path: entries for path, entries in found.items() if entries}


def _is_settings(name: str, value: object, entry: Any) -> bool:
    """Whether this is the program's config, which a module only refers to."""
    is_named = _SETTINGS.search(name) or _SETTINGS.search(type(value).__name__)
    is_config = is_named or isinstance(value, argparse.Namespace)
    if not is_config or entry[0] not in ("dict", "object"):
        return False
    items = value.values() if isinstance(value, dict) else vars(value).values()
    return not any(isinstance(item, Tensor | np.ndarray) for item in items)


def _packed(array: NDArray[Any]) -> tuple[str, str, tuple[int, ...]]:
    return array.tobytes().hex(), array.dtype.str, array.shape


def unpacked(digits: str, dtype: str, shape: tuple[int, ...], is_tensor: bool) -> Any:
    """The array of a `"small"` entry."""
    array = np.frombuffer(bytearray.fromhex(digits), dtype).reshape(shape)
    return torch.tensor(array) if is_tensor else array


def entry_of(value: Any, above: set[int]) -> tuple[Any, ...]:
    """`value` as its kind and its contents. `above` has the ids of all that holds it."""
    if id(value) in above:
        return ("fixed",)
    above = above | {id(value)} if not isinstance(value, _PLAIN) else above
    if type(value) in _PLAIN or (isinstance(value, np.generic) and value.dtype.kind in "biufcU"):
        return "value", value
    if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta:
        if value.nbytes <= _SMALL and value.dtype in _NUMPYS_TOO:
            return "small", *_packed(value.numpy(force=True)), True
        return "array", value.detach()
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return "objects", value.shape, [entry_of(item, above) for item in value.flat]
        is_small = value.nbytes <= _SMALL and value.dtype.kind in "biuf"
        return ("small", *_packed(value), False) if is_small else ("array", np.asarray(value))
    if isinstance(value, Path):
        return "path", str(value)
    if type(value) is datetime.datetime:
        return "time", value.isoformat()
    if isinstance(value, enum.Enum):
        return "member", value.name
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, dict):
        pairs = [(entry_of(key, above), entry_of(item, above)) for key, item in value.items()]
        return "dict", pairs
    if is_record(cls := type(value)):
        names = getattr(cls, "_fields", None) or [x.name for x in dataclasses.fields(value)]
        fields = {name: entry_of(getattr(value, name), above) for name in names}
        return "record", cls.__module__, cls.__name__, fields
    for kind, cls in SEQUENCES.items():
        if isinstance(value, cls):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            limit = [value.maxlen] if isinstance(value, deque) else []
            return kind, [entry_of(item, above) for item in items], *limit
    if isinstance(value, nn.Module):
        return "module", dict(value.state_dict()), attributes_of(value, above), type(value).__name__
    is_library = type(value).__module__.partition(".")[0] in _LIBRARIES
    is_set_up = is_library and not dataclasses.is_dataclass(value)
    if is_set_up or isinstance(value, _FIXED + _GENERATORS):
        return ("fixed",)
    if hasattr(value, "__dict__") and type(value).__module__ not in ("builtins", "functools"):
        fields = {name: entry_of(item, above) for name, item in vars(value).items()}
        return "object", fields, type(value).__module__, type(value).__name__
    return ("fixed",) if callable(value) else ("unknown",)


def is_record(cls: type) -> bool:
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return is_frozen or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
