"""What must be the same in two calls for one recording to serve both."""

import dataclasses
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind.capturing._guards import SCALARS, fault_of


class Arguments:
    """The arguments of a call, taken apart.

    Attributes:
        key: Their structure, their Python values, the layouts of `tensors`, and torch's settings.
        tensors: The inputs of a recording, whose values may change.
        objects: What is told apart by identity, such as a network or an optimiser.
        containers: The lists, tuples, dicts and dataclasses that hold all these.
        unread: The attributes of `tensors` that the key lacks, so that no replay may read them.
    """

    def __init__(self, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        self.tensors: list[Tensor] = []
        self.objects: list[object] = []
        self.containers: list[object] = []
        self.unread: set[str] = set()
        self._offsets: dict[Hashable, tuple[int, int]] = {}
        self.key = (*map(self._describe, args), self._describe(kwargs), _settings())

    def _describe(self, value: Any) -> Hashable:
        kind: type = type(value)
        if kind is Tensor and _is_data(value):
            # Inputs that share memory are replayed as views of the first.
            own = len(self.tensors), value.storage_offset()
            first, offset = self._offsets.setdefault((value.untyped_storage(), value.dtype), own)
            self.tensors.append(value)
            notes = [self._note(*x) for x in vars(value).items()] if vars(value) else ()
            return value.shape, value.stride(), value.dtype, first, own[1] - offset, *notes
        if kind in SCALARS or isinstance(value, np.generic):
            return kind, repr(value)  # Since 0.0 == -0.0, and NaN differs from itself.
        parts = parts_of(value)
        if parts is None or any(value is other for other in self.containers):
            self.objects.append(value)
            return kind, id(value), id(getattr(value, "__dict__", None))
        self.containers.append(value)
        names = tuple(map(self._describe, parts)) if kind is dict else tuple(parts)
        return kind, names, tuple(map(self._describe, parts.values()))

    def _note(self, name: str, value: object) -> Hashable:
        if type(value) in SCALARS:
            return name, repr(value)
        self.unread.add(name)
        return name

    def why_new(self) -> str:
        """Why calls such as this one might each need a recording of their own."""
        for value in self.objects:
            if isinstance(value, np.ndarray):
                return "is given NumPy arrays. Convert them first, with torch.as_tensor"
            if isinstance(value, Tensor) and (fault := fault_of(value) or value.grad_fn):
                fault = fault if isinstance(fault, str) else "has a graph. Compute it inside"
                return f"is given a tensor that {fault}"
        return (
            "keeps getting other shapes, numbers or objects. Give it tensors of one shape, in "
            "place of what changes"
        )


def parts_of(value: Any) -> dict[Any, Any] | None:
    """The contents of a container that a replay can take apart and put together."""
    kind: type = type(value)
    if kind in (dict, list) or (issubclass(kind, tuple) and not kind.__dictoffset__):
        is_short = len(value) <= 64  # A longer one is a buffer, and slow to walk at each call.
        return dict(value if kind is dict else enumerate(value)) if is_short else None
    is_data = _is_record(kind) and not any(isinstance(x, nn.Module) for x in vars(value).values())
    return vars(value) if is_data else None


@functools.lru_cache(256)
def _is_record(kind: type) -> bool:
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    return dataclasses.is_dataclass(kind) and not (has_slots or issubclass(kind, nn.Module))


def assembled(kind: Any, parts: dict[Any, Any]) -> object:
    """The inverse of `parts_of`. It calls no constructor, which might change the parts again."""
    if kind in (dict, list, tuple):
        return parts if kind is dict else kind(parts.values())
    if issubclass(kind, tuple):  # A named one, or one of `torch.return_types`.
        values = list(parts.values())
        return kind(values) if hasattr(kind, "n_fields") else tuple.__new__(kind, values)
    value = object.__new__(kind)
    vars(value).update(parts)
    return value


def _is_data(tensor: Tensor) -> bool:
    is_dense = tensor.is_cpu and tensor.layout is torch.strided and not tensor.is_nested
    return is_dense and not (tensor.requires_grad or tensor.grad is not None)


def _settings() -> Hashable:
    return (
        torch.is_grad_enabled(),
        torch.get_default_dtype(),
        torch.are_deterministic_algorithms_enabled(),
        torch.distributions.Distribution._validate_args,
    )
