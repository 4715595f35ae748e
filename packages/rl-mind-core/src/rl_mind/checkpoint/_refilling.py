"""Putting plain attributes back, in place, so that other names for them see the change."""

import contextlib
import copy
import datetime
import enum
import sys
from collections import deque
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind.core._generators import generators_preserved

from ._attributes import SEQUENCES, entry_of, is_record, unpacked
from ._codec import same
from ._state_dicts import shapes_in

# These are restored in place.
_FILLED = ("array", "small", "dict", "list", "set", "deque", "object")


class Filling:
    """What one restoring has filled so far, and the networks that it may copy to make others."""

    def __init__(self, objects: Iterable[object] = ()) -> None:
        self.spares = [x for obj in objects if isinstance(obj, nn.Module) for x in obj.modules()]
        # Ids and addresses. Weights are loaded in their own way, so they count as filled.
        weights = [
            x for part in self.spares for x in (*part.parameters(False), *part.buffers(False))
        ]
        self.taken = {x.data_ptr() for x in weights if not nn.parameter.is_lazy(x)}


def restore_attributes(
    module: nn.Module, saved: Mapping[str, Any], filling: Filling | None = None
) -> list[str]:
    """Put back what `attributes_of` gave, and return the names of those that stay as they are."""
    left, filling = [], filling or Filling([module])
    for path, part in module.named_modules():
        for name, entry in saved.get(path, {}).items():
            try:
                if entry[0] != "fixed":
                    vars(part)[name] = restored(entry, vars(part).get(name), filling)
            except LookupError:
                left.append(f"{path}.{name}".lstrip("."))
    return left


def restored(entry: Any, live: Any, filling: Filling) -> Any:
    """The value that `entry` describes: `live` itself, filled in place, wherever that fits.

    `live` also lends what cannot be stored, such as a class.

    Raises:
        LookupError: The value cannot be made again.
    """
    if entry[0] in _FILLED and live is not None:
        if id(live) in filling.taken:  # Two names for one object may have parted since.
            if same(entry_of(live, set()), entry):
                return live
            live = live.detach().clone() if isinstance(live, Tensor) else copy.copy(live)
        filling.taken.add(id(live))
    match entry:
        case ("value", value):
            return value
        case ("array", value):
            return _restored_array(value, live, filling.taken)
        case ("small", *packed):
            return _restored_array(unpacked(*packed), live, filling.taken)
        case ("objects", shape, items):
            return np.fromiter((restored(x, None, filling) for x in items), object).reshape(shape)
        case ("member", name) if isinstance(live, enum.Enum):
            return type(live)[name]
        case ("bytes", digits):
            return bytes.fromhex(digits)
        case ("path", text):
            return Path(text)
        case ("time", text):
            return datetime.datetime.fromisoformat(text)
        case ("dict", pairs):
            new = live if isinstance(live, dict) else {}
            lent = new.__getitem__ if getattr(new, "default_factory", None) else new.get
            keyed = ((restored(key, None, filling), item) for key, item in pairs)
            with generators_preserved() if lent != new.get else contextlib.nullcontext():
                items = {key: restored(item, lent(key), filling) for key, item in keyed}
            new.clear()
            new.update(items)
            return new
        case (kind, items, *limit) if kind in SEQUENCES:
            olds = list(live) if isinstance(live, list | tuple | deque) else []
            olds += [None] * (len(items) - len(olds))
            values = [restored(item, old, filling) for item, old in zip(items, olds, strict=False)]
            if not (isinstance(live, list | set | deque) and isinstance(live, SEQUENCES[kind])):
                make = getattr(live, "_make", SEQUENCES[kind])  # It may be a named tuple.
                return make(values, *limit)
            live.clear()
            (live.update if isinstance(live, set) else live.extend)(values)
            return live
        case ("module", weights, attributes, *name):
            live = live if isinstance(live, nn.Module) else _spare(weights, name, filling)
            live.load_state_dict(weights)
            if not restore_attributes(live, attributes, filling):
                return live
        case ("record", module, name, fields):
            return _restored_record(module, name, fields, live, filling)
        case ("object", entries, *class_name):
            live = live if hasattr(live, "__dict__") else _blank(*class_name)
            own = vars(live)
            own.update({x: restored(item, own.get(x), filling) for x, item in entries.items()})
            return live
        case ("fixed",) if live is not None:
            return live
    raise LookupError


def _spare(weights: Mapping[str, Any], name: list[str], filling: Filling) -> nn.Module:
    """A new network for a snapshot: the copy of a live one that has its class and its shapes."""
    for spare in filling.spares:
        if [type(spare).__name__] == name and shapes_in(spare.state_dict()) == shapes_in(weights):
            return copy.deepcopy(spare)
    raise LookupError


def _blank(module: str = "", name: str = "") -> object:
    """An empty object of a plain class that the program has loaded. None of its code runs."""
    cls = getattr(sys.modules.get(module), name, None)
    is_plain = isinstance(cls, type) and not any("__new__" in vars(x) for x in cls.__mro__[:-1])
    is_pythons = module != "__main__" and module.partition(".")[0] in sys.stdlib_module_names
    if not is_plain or is_pythons or hasattr(cls, "__del__"):
        raise LookupError
    return object.__new__(cast(type, cls))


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
    module: str, name: str, fields: Mapping[str, Any], live: Any, filling: Filling
) -> Any:
    """A named tuple or a frozen dataclass. Its class is among those loaded; none is imported."""
    cls: Any = getattr(sys.modules.get(module), name, None)
    cls = type(live) if type(live).__name__ == name else cls
    if not (isinstance(cls, type) and is_record(cls)):
        raise LookupError
    values = {x: restored(item, getattr(live, x, None), filling) for x, item in fields.items()}
    if issubclass(cls, tuple):
        return tuple.__new__(cls, values.values())
    record = object.__new__(cls)
    for field, value in values.items():
        object.__setattr__(record, field, value)
    return record
