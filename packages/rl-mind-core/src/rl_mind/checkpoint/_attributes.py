"""A module's plain attributes, such as a Q-table in a dict, which `state_dict` omits."""

import copy
import dataclasses
import enum
import hashlib
import json
import random
import types
from collections import deque
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._codec import encode, fingerprint

_TORCHS_OWN = {*vars(nn.Module()), "_compiled_call_impl", "_flat_weights", "_flat_weight_refs"}
_PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_FIXED = (type, types.ModuleType, PurePath, range, slice, complex, np.dtype)
# Their objects, such as spaces, environments and optimisers, are set-up: no actor learns in them.
_LIBRARIES = ("torch", "gymnasium", "rl_mind", "logging")


def attributes_of(module: nn.Module) -> dict[str, Any]:
    """The plain attributes of `module` and of its parts, as data that a checkpoint can hold."""
    return _all_attributes(module, {id(part) for part in module.modules()})


def restore_attributes(module: nn.Module, saved: Mapping[str, Any]) -> list[str]:
    """Put back what `attributes_of` gave, and return the names of those that stay as they are."""
    left = []
    for path, part in module.named_modules():
        for name, entry in saved.get(path, {}).items():
            try:
                if entry[0] != "fixed":
                    vars(part)[name] = _restored(entry, vars(part).get(name))
            except LookupError:
                left.append(f"{path}.{name}".lstrip("."))
    return left


def digests_of(module: nn.Module) -> dict[str, str]:
    """A digest of each plain attribute that is a container or holds an array, by its name."""
    return {
        f"{path}.{name}".lstrip("."): hashlib.sha256(
            json.dumps(encode(entry, name, fingerprint)).encode()
        ).hexdigest()
        for path, entries in attributes_of(module).items()
        for name, entry in entries.items()
        # Numbers and objects without arrays are mostly settings, which a loop sets for itself.
        if entry[0] in ("dict", "list", "set", "deque") or _has_array(entry)
    }


def _has_array(data: object) -> bool:
    if isinstance(data, dict | list | tuple):
        return any(map(_has_array, data.values() if isinstance(data, dict) else data))
    return isinstance(data, Tensor | np.ndarray)


def _all_attributes(module: nn.Module, above: set[int]) -> dict[str, Any]:
    return {
        path: {x: _entry(value, above) for x, value in vars(part).items() if x not in _TORCHS_OWN}
        for path, part in module.named_modules()
    }


def _entry(value: Any, above: set[int]) -> tuple[Any, ...]:
    """`value` as its kind and its contents. `above` has the ids of all that holds it."""
    if id(value) in above:
        return ("fixed",)
    above = above | {id(value)} if not isinstance(value, _PLAIN) else above
    if type(value) in _PLAIN or (isinstance(value, np.generic) and value.dtype.kind in "biufcU"):
        return "value", value
    if isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta:
        return "array", value.detach()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return "array", np.asarray(value)
    if isinstance(value, enum.Enum):
        return "member", value.name
    if isinstance(value, bytes):
        return "bytes", value.hex()
    if isinstance(value, dict):
        return "dict", [(_entry(key, above), _entry(item, above)) for key, item in value.items()]
    for kind, cls in _SEQUENCES.items():
        if isinstance(value, cls):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return kind, [_entry(item, above) for item in items]
    if isinstance(value, nn.Module):
        return "module", dict(value.state_dict()), _all_attributes(value, above)
    if isinstance(
        value, torch.Generator | np.random.Generator | np.random.RandomState | random.Random
    ):
        return ("fixed",)
    is_set_up = type(value).__module__.partition(".")[0] in _LIBRARIES
    if isinstance(value, _FIXED) or (is_set_up and not dataclasses.is_dataclass(value)):
        return ("fixed",)
    if hasattr(value, "__dict__") and type(value).__module__ not in ("builtins", "functools"):
        return "object", {name: _entry(item, above) for name, item in vars(value).items()}
    return ("fixed",) if callable(value) else ("unknown",)


def _restored(entry: Any, live: Any) -> Any:
    """The value that `entry` describes. `live` lends what cannot be stored, such as a class."""
    match entry:
        case ("value", value):
            return value
        case ("array", Tensor() as value) if isinstance(live, Tensor):
            live.data = value.to(live.device, copy=True)  # It may also be one of the parameters.
            return live
        case ("array", value):
            return copy.deepcopy(value)
        case ("member", name) if isinstance(live, enum.Enum):
            return type(live)[name]
        case ("bytes", digits):
            return bytes.fromhex(digits)
        case ("dict", pairs):
            old = live if isinstance(live, dict) else {}
            new = copy.copy(old)  # Keeps a `defaultdict`'s factory.
            new.clear()
            for key, item in ((_restored(key, None), item) for key, item in pairs):
                new[key] = _restored(item, old.get(key))
            return new
        case (kind, items) if kind in _SEQUENCES:
            olds = list(live) if isinstance(live, list | tuple | deque) else []
            values = [_restored(x, olds[n] if n < len(olds) else None) for n, x in enumerate(items)]
            if isinstance(live, deque):
                return deque(values, live.maxlen)
            return getattr(live, "_make", _SEQUENCES[kind])(values)  # It may be a named tuple.
        case ("module", weights, attributes) if isinstance(live, nn.Module):
            live.load_state_dict(weights)
            if not restore_attributes(live, attributes):
                return live
        case ("object", entries) if hasattr(live, "__dict__"):
            vars(live).update(
                {x: _restored(item, vars(live).get(x)) for x, item in entries.items()}
            )
            return live
        case ("fixed",) if live is not None:
            return live
    raise LookupError
