"""One way to read, check and restore the state of each kind of object."""

import dataclasses
import random
from collections import OrderedDict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn


@dataclasses.dataclass(frozen=True)
class Handle:
    """Access to an object's state.

    Attributes:
        kind: Must be the same in the file.
        get: Returns the state, possibly as views of live storage.
        put: Restores a state in place.
        layout: Describes, part by part, what must be the same in the file.
        classes: Class names, most derived first. One of the saved class and the live class must
            derive from the other.
    """

    kind: str
    get: Callable[[], Any]
    put: Callable[[Any], object]
    layout: Mapping[str, str] = dataclasses.field(default_factory=dict)
    classes: tuple[str, ...] = ()

    def record(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "classes": list(self.classes),
            "layout": dict(self.layout),
            "state": self.get(),
        }

    def mismatch(self, record: Mapping[str, Any]) -> str | None:
        """Say why `record` does not fit the object, or return None if it does."""
        if record["kind"] != self.kind:
            return f"it is of kind '{record['kind']}' in the file and '{self.kind}' here"
        saved = record["classes"]
        if self.classes and saved[0] not in self.classes and self.classes[0] not in saved:
            return f"its class is {saved[0]} in the file and {self.classes[0]} here"
        differences = [
            f"{part} is {there} in the file and {here} here"
            for part in {**record["layout"], **self.layout}
            if (there := record["layout"].get(part, "absent"))
            != (here := self.layout.get(part, "absent"))
            and "lazy" not in (there, here)
        ]
        more = f"; and {len(differences) - 3} more" if len(differences) > 3 else ""
        return "; ".join(differences[:3]) + more or None


def handle_of(name: str, obj: Any) -> Handle:
    """Return the handle of `obj`, or raise a `TypeError` if it cannot be restored in place."""
    if isinstance(obj, nn.Module):
        return _module(obj)
    if isinstance(obj, torch.optim.Optimizer):
        return _optimizer(obj)
    if not isinstance(obj, type) and hasattr(obj, "state_dict") and hasattr(obj, "load_state_dict"):
        classes = tuple(cls.__name__ for cls in type(obj).__mro__)
        return Handle("object", obj.state_dict, obj.load_state_dict, classes=classes)
    if isinstance(obj, torch.Generator):
        return Handle("torch generator", obj.get_state, obj.set_state, {"device": obj.device.type})
    if isinstance(obj, np.random.Generator):
        bits = obj.bit_generator
        layout = {"algorithm": type(bits).__name__}
        return Handle(
            "numpy generator", lambda: bits.state, lambda s: setattr(bits, "state", s), layout
        )
    if isinstance(obj, np.random.RandomState):
        return Handle("numpy random state", lambda: obj.get_state(legacy=False), obj.set_state)
    if isinstance(obj, random.Random):
        return Handle("python generator", obj.getstate, obj.setstate)
    if isinstance(obj, torch.Tensor):
        return Handle("tensor", obj.detach, obj.detach().copy_, {"it": _describe(obj)})
    if isinstance(obj, np.ndarray):
        return Handle("array", lambda: obj, lambda s: np.copyto(obj, s), {"it": _describe(obj)})
    return _container(name, obj)


def _describe(value: Any) -> str:
    if nn.parameter.is_lazy(value):
        return "lazy"
    if isinstance(value, torch.Tensor | np.ndarray):
        return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}"
    return "present"


def module_state(saved: Mapping[str, Any]) -> OrderedDict[str, Any]:
    """Return a module's `state_dict`, from the form in which its handle saves it."""
    values = OrderedDict(saved["values"])
    vars(values)["_metadata"] = saved["metadata"]
    return values


def _module(module: nn.Module) -> Handle:
    # torch keeps each layer's version in an attribute of the state dict.
    def get() -> dict[str, Any]:
        values = module.state_dict()
        return {"values": values, "metadata": getattr(values, "_metadata", None)}

    def put(state: Mapping[str, Any]) -> None:
        module.load_state_dict(module_state(state))

    layout = {key: _describe(value) for key, value in module.state_dict().items()}
    return Handle("module", get, put, layout)


def _optimizer(optimizer: torch.optim.Optimizer) -> Handle:
    # torch itself checks neither the class nor the shapes, and fails at the next step.
    layout = {"the class": type(optimizer).__name__}
    for g, group in enumerate(optimizer.param_groups):
        for p, parameter in enumerate(group["params"]):
            layout[f"parameter {p} of group {g}"] = _describe(parameter)
    return Handle("optimizer", optimizer.state_dict, optimizer.load_state_dict, layout)


def _container(name: str, obj: Any) -> Handle:
    """Handle a training loop's own variables: a dict, a list or a mutable dataclass."""

    def refill(state: Any) -> None:
        obj.clear()
        if isinstance(obj, list):
            obj.extend(state)
        else:
            obj.update(state)

    def assign(state: Mapping[str, Any]) -> None:
        for field, value in state.items():
            setattr(obj, field, value)

    if isinstance(obj, dict):
        handle = Handle("dict", lambda: dict(obj), refill)
    elif isinstance(obj, list):
        handle = Handle("list", lambda: list(obj), refill)
    elif hasattr(type(obj), "__dataclass_params__") and not obj.__dataclass_params__.frozen:
        fields = {field.name: "present" for field in dataclasses.fields(obj)}
        handle = Handle("dataclass", lambda: {f: getattr(obj, f) for f in fields}, assign, fields)
    else:
        raise TypeError(
            f"{name} is a {type(obj).__name__}, which cannot be restored in place. Expected an "
            "object with state_dict and load_state_dict, a generator, a tensor, an array, a dict, "
            "a list or a mutable dataclass. Keep plain values in a dict."
        )
    _refuse_trainable(name, handle.get())
    return handle


def _refuse_trainable(where: str, value: Any) -> None:
    if isinstance(value, torch.Tensor) and value.requires_grad:
        raise TypeError(
            f"{where} requires grad, and loading would replace it with a tensor that no optimiser "
            "knows. Give it its own name, so that it is restored in place, or detach it."
        )
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _refuse_trainable(f"{where}[{key!r}]", item)
