"""Ring buffers with uniform sampling."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from rl_mind.core import ActionT, TensorStruct
from rl_mind.core._assign import Write, plan_writes
from rl_mind.core._checks import whole_number
from rl_mind.core._plain import check_settings, from_plain, to_plain
from rl_mind.core._tree import count_rows, map_tensors
from rl_mind.data._batches import Transitions
from rl_mind.data._views import Views

StructT = TypeVar("StructT", bound=TensorStruct)


class RingBuffer(Generic[StructT]):
    """Keeps the latest `capacity` rows of any struct. The first `add` sets the layout.

    Args:
        capacity: The number of rows to keep. `1e6` is accepted.
        device: Where the rows live. By default, where the first batch is.
        generator: A CPU generator for `sample`. By default, torch's global one.
    """

    # Defaults for buffers pickled by rl-mind 0.4.0, which has none of them.
    _device: torch.device | None = None
    _generator: torch.Generator | None = None
    _views: Views | None = None

    def __init__(
        self,
        capacity: int | float,
        *,
        device: torch.device | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        if generator is not None and generator.device.type != "cpu":
            raise ValueError(f"generator must be on the CPU, got one on {generator.device}")
        self.capacity = whole_number("capacity", capacity)
        self._device = None if device is None else torch.device(device)
        self._generator = generator
        self._storage: StructT | None = None
        self._size = 0
        self._pos = 0

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._size} of {self.capacity} rows)"

    def add(self, transitions: StructT) -> None:
        """Copy in a flat batch `[N, ...]`, over the oldest rows once full: all of it or nothing."""
        storage = self._storage
        if storage is not None and (count := self._views_of(storage).put(self._pos, transitions)):
            self._count_in(count)
            return
        _check_flat(transitions)
        if storage is None:
            if count_rows(transitions) == 0:
                return
            storage = self._allocate(transitions)
        writes = plan_writes(storage, transitions, "transitions")
        count = _count_fitting_rows(writes, transitions)

        kept = min(count, self.capacity)
        start = (self._pos + count - kept) % self.capacity
        before_end = min(kept, self.capacity - start)
        for into, rows in _unaliased(writes):
            if before_end == count:
                into[start : start + count] = rows
            else:
                into[start : start + before_end] = rows[count - kept :][:before_end]
                into[: kept - before_end] = rows[count - kept + before_end :]
        self._storage = storage
        self._count_in(count)

    def sample(self, batch_size: int) -> StructT:
        """Draw `[batch_size, ...]` rows uniformly, with replacement."""
        batch_size = whole_number("batch_size", batch_size, minimum=0)
        self._check_not_empty()
        return self._take(torch.randint(0, self._size, (batch_size,), generator=self._generator))

    def state_dict(self) -> dict[str, Any]:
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
        loaded: RingBuffer[StructT] = RingBuffer(self.capacity, device=self._device)
        if rows is not None:
            loaded.add(rows)
        if self._generator is not None:
            self._generator.set_state(state["generator"])
        self._storage, self._size, self._pos = loaded._storage, loaded._size, position

    def _allocate(self, example: StructT) -> StructT:
        def column(rows: Tensor) -> Tensor:
            shape = (self.capacity, *rows.shape[1:])
            return torch.empty(shape, dtype=rows.dtype, device=self._device or rows.device)

        # Tensors made in inference mode could not be written outside it.
        with torch.inference_mode(False):
            return map_tensors(column, example)

    def _count_in(self, count: int) -> None:
        self._pos = (self._pos + count) % self.capacity
        self._size = min(self._size + count, self.capacity)

    def _views_of(self, storage: StructT) -> Views:
        if self._views is None or not self._views.shows(storage):
            self._views = Views(storage)
        return self._views

    def _check_not_empty(self) -> None:
        if self._size == 0:
            raise ValueError("cannot sample from an empty buffer: add transitions first")

    def _take(self, index: Tensor) -> StructT:
        """Copies of the stored rows at `index` `[N]`."""
        if self._storage is None:
            raise ValueError("the buffer has no storage yet: add transitions first")
        rows: StructT | None = self._views_of(self._storage).take(index.numpy())
        return map_tensors(lambda column: column[index], self._storage) if rows is None else rows


class ReplayBuffer(RingBuffer[Transitions[ActionT]]):
    """A `RingBuffer` of `Transitions`, typed by their action."""


def _check_flat(batch: object) -> None:
    if not isinstance(batch, TensorStruct):
        raise TypeError(f"add takes a TensorStruct such as Transitions, got {type(batch).__name__}")
    flags = getattr(batch, "terminated", None)
    # A column `[N, 1]` of flags is flat, except in a rollout of one copy.
    if (
        isinstance(flags, Tensor)
        and flags.ndim > 1
        and (flags.shape[1] > 1 or hasattr(batch, "done"))
    ):
        raise ValueError(
            f"add takes a flat batch, but terminated has shape {tuple(flags.shape)}. "
            "For a [T, B] rollout, add rollout.flatten()."
        )


def _unaliased(writes: list[Write]) -> list[tuple[Tensor, Tensor]]:
    """Each column with its rows, copied if they are a view of the storage that we overwrite."""
    stored = {into.untyped_storage().data_ptr() for _, into, _ in writes}
    return [
        (into, rows.clone() if rows.untyped_storage().data_ptr() in stored else rows)
        for _, into, rows in writes
    ]


def _count_fitting_rows(writes: list[Write], batch: TensorStruct) -> int:
    first = writes[0][2].shape
    count = first[0] if first else -1
    for path, into, rows in writes:
        if rows.shape != (count, *into.shape[1:]):
            if count_rows(batch) == 0:
                writes.clear()
                return 0
            raise ValueError(
                f"{path} has rows of shape {tuple(rows.shape[1:])}, but the buffer stores "
                f"{tuple(into.shape[1:])}. Reshape the field, or use another buffer."
            )
    return count
