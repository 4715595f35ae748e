"""A module's plain attributes, such as a Q-table in a dict, which `state_dict` omits."""

import copy
import dataclasses
import enum
import random
import sys
import types
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._codec import same

_TORCHS_OWN = {*vars(nn.Module()), "_compiled_call_impl", "_flat_weights", "_flat_weight_refs"}
_PLAIN = (type(None), bool, int, float, str)
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_FILLED = ("array", "dict", "list", "set", "deque", "object")  # These are restored in place.
_FIXED = (type, types.ModuleType, PurePath, range, slice, complex, np.dtype)
# Their objects, such as spaces, environments and optimisers, are set-up: no actor learns in them.
_LIBRARIES = ("torch", "gymnasium", "rl_mind", "logging", "matplotlib", "tqdm", "wandb")


def attributes_of(module: nn.Module) -> dict[str, Any]:
    """The plain attributes of `module` and of its parts, as data that a checkpoint can hold."""
    return _all_attributes(module, {id(part) for part in module.modules()})


def restore_attributes(
    module: nn.Module, saved: Mapping[str, Any], taken: set[int] | None = None
) -> list[str]:
    """Put back what `attributes_of` gave, and return the names of those that stay as they are."""
    left, taken = [], addresses_in([module]) if taken is None else taken
    for path, part in module.named_modules():
        for name, entry in saved.get(path, {}).items():
            try:
                if entry[0] != "fixed":
                    vars(part)[name] = restored(entry, vars(part).get(name), taken)
            except LookupError:
                left.append(f"{path}.{name}".lstrip("."))
    return left


def learnt_attributes(module: nn.Module) -> dict[str, Any]:
    """Those of `attributes_of` that training may change, and so not words, paths or configs."""
    found = attributes_of(module)
    for path, part in module.named_modules():
        is_library = type(part).__module__.startswith(
            ("torch.", "rl_mind.nn.", "rl_mind.stacking.")
        )
        found[path] = {
            name: entry
            for name, entry in found[path].items()
            if not (is_library or isinstance(vars(part)[name], str | None))
            and entry[0] not in ("fixed", "unknown", "record")
        }
    return {path: entries for path, entries in found.items() if entries}


def addresses_in(objects: Iterable[object]) -> set[int]:
    """Where the weights of the modules among `objects` lie. Those are loaded in their own way."""
    modules = [obj for obj in objects if isinstance(obj, nn.Module)]
    tensors = [x for module in modules for x in module.state_dict().values()]
    return {x.data_ptr() for x in tensors if isinstance(x, Tensor) and not nn.parameter.is_lazy(x)}


def _all_attributes(module: nn.Module, above: set[int]) -> dict[str, Any]:
    return {
        path: {x: entry_of(value, above) for x, value in vars(part).items() if x not in _TORCHS_OWN}
        for path, part in module.named_modules()
    }


def entry_of(value: Any, above: set[int]) -> tuple[Any, ...]:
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
        return "dict", [
            (entry_of(key, above), entry_of(item, above)) for key, item in value.items()
        ]
    if _is_record(cls := type(value)):
        names = getattr(cls, "_fields", None) or [x.name for x in dataclasses.fields(value)]
        fields = {name: entry_of(getattr(value, name), above) for name in names}
        return "record", cls.__module__, cls.__name__, fields
    for kind, cls in _SEQUENCES.items():
        if isinstance(value, cls):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return kind, [entry_of(item, above) for item in items]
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
        return "object", {name: entry_of(item, above) for name, item in vars(value).items()}
    return ("fixed",) if callable(value) else ("unknown",)


def restored(entry: Any, live: Any, taken: set[int]) -> Any:
    """The value that `entry` describes: `live` itself, filled in place, wherever that fits.

    `live` also lends what cannot be stored, such as a class. `taken` has the ids and addresses of
    what has been filled already, since two names for one object may have parted since.

    Raises:
        LookupError: The value cannot be made again.
    """
    if entry[0] in _FILLED and live is not None:
        if id(live) in taken:
            if same(entry_of(live, set()), entry):
                return live
            live = live.detach().clone() if isinstance(live, Tensor) else copy.copy(live)
        taken.add(id(live))
    match entry:
        case ("value", value):
            return value
        case ("array", value):
            return _restored_array(value, live, taken)
        case ("member", name) if isinstance(live, enum.Enum):
            return type(live)[name]
        case ("bytes", digits):
            return bytes.fromhex(digits)
        case ("dict", pairs):
            new = live if isinstance(live, dict) else {}
            keyed = ((restored(key, None, taken), item) for key, item in pairs)
            items = {key: restored(item, new.get(key), taken) for key, item in keyed}
            new.clear()
            new.update(items)
            return new
        case (kind, items) if kind in _SEQUENCES:
            olds = list(live) if isinstance(live, list | tuple | deque) else []
            olds += [None] * (len(items) - len(olds))
            values = [restored(item, old, taken) for item, old in zip(items, olds, strict=False)]
            if not (isinstance(live, list | set | deque) and isinstance(live, _SEQUENCES[kind])):
                return getattr(live, "_make", _SEQUENCES[kind])(values)  # It may be a named tuple.
            live.clear()
            (live.update if isinstance(live, set) else live.extend)(values)
            return live
        case ("module", weights, attributes) if isinstance(live, nn.Module):
            live.load_state_dict(weights)
            if not restore_attributes(live, attributes, taken):
                return live
        case ("record", module, name, fields):
            return _restored_record(module, name, fields, live, taken)
        case ("object", entries) if hasattr(live, "__dict__"):
            own = vars(live)
            own.update({x: restored(item, own.get(x), taken) for x, item in entries.items()})
            return live
        case ("fixed",) if live is not None:
            return live
    raise LookupError


def _restored_array(value: Any, live: Any, taken: set[int]) -> Any:
    kind = Tensor if isinstance(value, Tensor) else np.ndarray
    fits = isinstance(live, kind) and (value.shape, value.dtype) == (live.shape, live.dtype)
    if kind is np.ndarray and fits and live.flags.writeable:
        np.copyto(live, value)
        return live
    if kind is np.ndarray or not isinstance(live, Tensor):
        return copy.deepcopy(value)
    if fits and torch.equal(live.cpu(), value):
        return live
    if not fits or not live.is_leaf or 0 in live.stride() or live.data_ptr() in taken:
        return value.to(live.device, copy=True)
    with torch.inference_mode(torch.is_inference(live)):
        live.detach().copy_(value)
    taken.add(live.data_ptr())
    return live


def _restored_record(
    module: str, name: str, fields: Mapping[str, Any], live: Any, taken: set[int]
) -> Any:
    """A named tuple or a frozen dataclass. Its class is among those loaded; none is imported."""
    cls: Any = getattr(sys.modules.get(module), name, None)
    cls = type(live) if type(live).__name__ == name else cls
    if not (isinstance(cls, type) and _is_record(cls)):
        raise LookupError
    values = {x: restored(item, getattr(live, x, None), taken) for x, item in fields.items()}
    if issubclass(cls, tuple):
        return tuple.__new__(cls, values.values())
    record = object.__new__(cls)
    for field, value in values.items():
        object.__setattr__(record, field, value)
    return record


def _is_record(cls: type) -> bool:
    is_frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return is_frozen or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
