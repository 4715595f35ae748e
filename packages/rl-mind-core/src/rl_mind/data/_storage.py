"""Counting and allocating a buffer's rows."""

import math

import torch
from torch import Tensor

from rl_mind.core import TensorStruct
from rl_mind.core._autocast import recorded_dtype
from rl_mind.core._ownership import moved_into
from rl_mind.core._resources import check_memory
from rl_mind.core._tree import TreeT, count_rows, map_tensors, named_tensors


def empty_storage(example: TreeT, capacity: int, device: torch.device | None) -> TreeT:
    """`[capacity, ...]` unwritten rows like those of `example`; by default, where those are."""
    row_size = sum(
        math.prod(rows.shape[1:]) * recorded_dtype(rows).itemsize
        for _, rows in named_tensors(example)
        if (device or rows.device).type == "cpu"
    )
    check_memory(
        capacity * row_size,
        f"A buffer of {capacity:,} rows of {row_size:,} bytes",
        "Lower its capacity, or keep images as uint8 with VecEnv(..., keep_dtype=True).",
    )

    def column(rows: Tensor) -> Tensor:
        shape = (capacity, *rows.shape[1:])
        return torch.empty(shape, dtype=recorded_dtype(rows), device=device or rows.device)

    # Tensors made in inference mode could not be written outside it.
    with torch.inference_mode(False):
        return map_tensors(column, example)


def storage_holding(rows: TreeT, capacity: int, device: torch.device | None) -> TreeT:
    """`[capacity, ...]` rows that begin with `rows`."""
    sources = (tensor for _, tensor in named_tensors(rows))
    storage = empty_storage(rows, capacity, device)
    return map_tensors(lambda column: moved_into(column, next(sources)), storage)


def device_of(tree: object) -> torch.device | None:
    """Where the first tensor of `tree` is, if it has one."""
    return next((tensor.device for _, tensor in named_tensors(tree)), None)


def beside(restored: TreeT, batch: object, device: torch.device | None = None) -> TreeT:
    """`restored` rows on `device`; by default, where the `batch` that joins them is."""
    target = device or device_of(batch)
    with torch.inference_mode(False):
        return map_tensors(lambda column: column.to(target), restored)


def count_flat_rows(batch: object) -> int:
    """The `N` of a struct `[N, ...]`. Anything else is refused, such as a `[T, B]` rollout."""
    if not isinstance(batch, TensorStruct):
        raise TypeError(f"add takes a TensorStruct such as Transitions, got {type(batch).__name__}")
    flags = getattr(batch, "terminated", None)
    # A column `[N, 1]` of flags is flat, except in a rollout `[T, 1]`, known by its `done`.
    if (
        isinstance(flags, Tensor)
        and flags.ndim > 1
        and (flags.shape[1] > 1 or hasattr(batch, "done"))
    ):
        raise ValueError(
            f"add takes a flat batch, but terminated has shape {tuple(flags.shape)}. "
            "For a [T, B] rollout, add rollout.flatten()."
        )
    return count_rows(batch)
