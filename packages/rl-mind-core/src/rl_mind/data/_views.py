"""NumPy views of a buffer's storage: on small batches NumPy is several times faster than torch."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from rl_mind.core import TensorStruct
from rl_mind.core._tree import build, field_names, named_tensors

Array = NDArray[Any]
# A struct's class, and for each field a view or the layout of a nested struct.
Layout = tuple[Any, list[tuple[str, Any]]]

# What `.numpy()` raises for a GPU or bfloat16 tensor, one in a graph, or a field that is no tensor.
_NO_VIEW = (AttributeError, RuntimeError, TypeError)


class Views:
    """A shortcut for the usual batches. It declines all others, and so needs no error messages."""

    def __init__(self, storage: TensorStruct) -> None:
        self._storage = storage
        self._tensors = [tensor for _, tensor in named_tensors(storage)]
        self._fields = _fields(storage)
        self._addresses = [*map(torch.Tensor.data_ptr, self._tensors)]
        try:
            self._layout: Layout | None = _layout(storage)
        except _NO_VIEW:
            self._layout = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy would no longer be a view: pickles and deep copies hold `None` instead."""
        return type(None), ()

    def shows(self, storage: object) -> bool:
        """False once the storage or a field is replaced, or moved (as by `share_memory_`)."""
        for node, name, value in self._fields:
            if getattr(node, name) is not value:
                return False
        addresses = [*map(torch.Tensor.data_ptr, self._tensors)]
        return storage is self._storage and addresses == self._addresses

    def take(self, positions: Array) -> Any:
        """Copies of the rows at `positions` `[N]`, or `None` if the storage has no views."""
        return self._layout and _take(self._layout, positions)

    def put(self, start: int, batch: object) -> int:
        """Write a batch laid out exactly like the storage, if it fits. Count the rows written."""
        pairs: list[tuple[Array, Array]] = []
        try:
            if self._layout is None or not _pair(self._layout, batch, pairs):
                return 0
            count = len(pairs[0][1])
        except _NO_VIEW:
            return 0
        writes = [(view[start : start + count], rows) for view, rows in pairs]
        for into, rows in writes:
            if into.shape != rows.shape or into.dtype != rows.dtype or len(rows) != count:
                return 0
        for into, rows in writes:
            into[...] = rows
        return count


def _fields(node: Any) -> list[tuple[Any, str, Any]]:
    own = [(node, name, getattr(node, name)) for name in field_names(type(node))]
    return own + [x for *_, part in own if isinstance(part, TensorStruct) for x in _fields(part)]


def _layout(node: Any) -> Layout:
    fields = [(name, getattr(node, name)) for name in field_names(type(node))]
    return type(node), [
        (name, _layout(part) if isinstance(part, TensorStruct) else part.numpy())
        for name, part in fields
    ]


def _take(layout: Layout, positions: Array) -> Any:
    cls, fields = layout
    values = {}
    for name, part in fields:
        if type(part) is np.ndarray:
            values[name] = torch.from_numpy(part.take(positions, 0))
        else:
            values[name] = _take(part, positions)
    return build(cls, values)


def _pair(layout: Layout, node: object, pairs: list[tuple[Array, Array]]) -> bool:
    cls, fields = layout
    if type(node) is not cls:
        return False
    for name, part in fields:
        if type(part) is np.ndarray:
            pairs.append((part, getattr(node, name).numpy()))
        elif not _pair(part, getattr(node, name), pairs):
            return False
    return True
