"""Letting a buffer take over the tensors that a checkpoint has just read, to spare a copy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_offered: ContextVar[dict[int, Tensor]] = ContextVar("offered")
_LARGE = 2**24


@contextmanager
def offering(tensors: Iterable[Tensor]) -> Iterator[None]:
    """Within the block, `moved_into` may use up these tensors, which nobody else holds."""
    token = _offered.set({id(tensor): tensor for tensor in tensors if tensor.nbytes >= _LARGE})
    try:
        yield
    finally:
        _offered.reset(token)


def moved_into(column: Tensor, rows: Tensor) -> Tensor:
    """A tensor like the untouched `column` `[capacity, ...]` that begins with `rows` `[N, ...]`."""
    is_offered = _offered.get({}).pop(id(rows), None) is not None
    fits = (rows.shape, rows.dtype, rows.device) == (column.shape, column.dtype, column.device)
    if is_offered and fits and not torch.is_inference(rows):
        return rows
    column[: len(rows)] = rows.detach()
    if is_offered:
        rows.data = rows.new_empty(0)  # Frees them before the next column is filled.
    return column
