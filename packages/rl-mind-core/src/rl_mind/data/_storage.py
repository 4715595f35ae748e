"""Counting, allocating and saving a buffer's rows."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rl_mind.core import TensorStruct
from rl_mind.core._ownership import moved_into
from rl_mind.core._plain import StateDict, check_settings, from_plain, to_plain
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


def recorded_dtype(tensor: Tensor) -> torch.dtype:
    """The tensor's dtype; but float32 if it is the half precision of an active `torch.autocast`."""
    if tensor.dtype in (torch.float16, torch.bfloat16):
        kind = tensor.device.type
        is_active = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        if is_active and tensor.dtype == torch.get_autocast_dtype(kind):
            return torch.float32
    return tensor.dtype


class SavedRing:
    """Gives a `RingBuffer` its `state_dict` and `load_state_dict`."""

    capacity: int
    _storage: Any
    _size: int
    _pos: int
    # Defaults for buffers pickled by rl-mind 0.4.0, which has neither.
    _device: torch.device | None = None
    _generator: torch.Generator | None = None
    _is_restored = False  # A checkpoint's rows are on the CPU, until a batch shows where they go.

    def state_dict(self) -> StateDict:
        """The filled rows (as views), the write position and the buffer's own generator."""
        rows = None if self._storage is None else self._storage[: self._size]
        return {
            "capacity": self.capacity,
            "position": self._pos,
            "rows": to_plain(rows),
            "generator": None if self._generator is None else self._generator.get_state(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a buffer of the same capacity."""
        check_settings(self, state, capacity=self.capacity)
        if (state["generator"] is None) != (self._generator is None):
            raise ValueError(
                "only one of the saved buffer and this one has a generator of its own. "
                "Build it as in the run that saved the state."
            )
        rows, position = from_plain(state["rows"]), int(state["position"])
        size, storage = 0 if rows is None else count_rows(rows), None
        if size:
            empty = empty_storage(rows, self.capacity, self._device or device_of(self._storage))
            saved = (tensor for _, tensor in named_tensors(rows))
            storage = map_tensors(lambda column: moved_into(column, next(saved)), empty)
        if self._generator is not None:
            self._generator.set_state(state["generator"])
        self._storage, self._size, self._pos = storage, size, position
        self._is_restored = True
