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
    """In the block, `moved_into` and `release` may use up these tensors, held by nobody else."""
    token = _offered.set({id(tensor): tensor for tensor in tensors if tensor.nbytes >= _LARGE})
    try:
        yield
    finally:
        _offered.reset(token)


def moved_into(column: Tensor, rows: Tensor) -> Tensor:
    """A tensor like the untouched `column` `[capacity, ...]` that begins with `rows` `[N, ...]`."""
    fits = (rows.shape, rows.dtype, rows.device) == (column.shape, column.dtype, column.device)
    if fits and not torch.is_inference(rows) and _take(rows):
        return rows
    column[: len(rows)] = rows.detach()
    release(rows)
    return column


def release(tensor: Tensor) -> None:
    """Free a tensor that has been copied, if it was offered, to make room for the next."""
    if _take(tensor):
        tensor.data = tensor.new_empty(0)


def _take(tensor: Tensor) -> bool:
    return _offered.get({}).pop(id(tensor), None) is not None
