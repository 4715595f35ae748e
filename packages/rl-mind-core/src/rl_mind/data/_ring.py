"""Ring buffers with uniform sampling."""

from collections.abc import Mapping
from typing import Any, Generic

import torch
from torch import Tensor
from typing_extensions import TypeVar

from rl_mind.core import TensorStruct
from rl_mind.core._assign import plan_row_writes
from rl_mind.core._checks import whole_number
from rl_mind.core._interruption import Commit, complete
from rl_mind.core._members import refuse_members
from rl_mind.core._plain import check_settings, from_plain, to_plain
from rl_mind.core._tree import count_rows, take_rows
from rl_mind.core._typing import ActT, ObsT, StateDict
from rl_mind.data._batches import Transitions
from rl_mind.data._storage import beside, device_of, empty_storage, storage_holding

RowsT = TypeVar("RowsT", bound=TensorStruct, default=Transitions)


class RingBuffer(Generic[RowsT]):
    """Keeps the latest `capacity` rows of any struct. The first `add` sets the layout.

    Args:
        capacity: The number of rows to keep. `1e6` is accepted.
        device: Where the rows live. By default, where the first batch is.
        generator: A CPU generator for `sample`. By default, torch's global one.
    """

    # Defaults for buffers pickled by rl-mind 0.4.0, which has neither.
    _device: torch.device | None = None
    _generator: torch.Generator | None = None
    _is_restored = False  # A checkpoint's rows are on the CPU, until a batch shows where they go.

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
        self._storage: RowsT | None = None  # `[capacity, ...]`, of which `_size` rows are filled.
        self._size = 0
        self._pos = 0  # Where the next row goes.

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._size} of {self.capacity} rows)"

    def add(self, transitions: RowsT) -> None:
        """Copy in a flat batch `[N, ...]`, over the oldest rows once full: all of it or nothing."""
        complete(self._plan_add(transitions))

    def sample(self, batch_size: int) -> RowsT:
        """Draw `[batch_size, ...]` rows uniformly, with replacement."""
        batch_size = whole_number("batch_size", batch_size, minimum=0)
        storage = self._filled_storage()
        index = torch.randint(0, self._size, (batch_size,), generator=self._generator, device="cpu")
        return take_rows(storage, index)

    def rows(self) -> RowsT:
        """A copy of all the rows `[len(self), ...]`, oldest first."""
        index = torch.arange(self._pos - self._size, self._pos, device="cpu") % self.capacity
        return take_rows(self._filled_storage("take the rows of"), index)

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
        size = 0 if rows is None else count_rows(rows)
        device = self._device or device_of(self._storage)
        storage = storage_holding(rows, self.capacity, device) if size else None
        if self._generator is not None:
            self._generator.set_state(state["generator"])
        self._storage, self._size, self._pos = storage, size, position
        self._is_restored = True

    def _plan_add(self, transitions: RowsT) -> Commit:
        """Check the batch, and return the function that adds it. Until then, nothing changes."""
        _check_flat(transitions)
        count = count_rows(transitions)
        if count == 0:
            return lambda: None
        storage = self._storage
        if storage is None:
            self._check_members(transitions)
            storage = empty_storage(transitions, self.capacity, self._device)
        elif self._is_restored:
            storage = beside(storage, transitions, self._device)
        end, size = self._pos + count, min(self._size + count, self.capacity)
        if count > self.capacity:  # Its first rows would only be overwritten by its last.
            transitions, count = transitions[-self.capacity :], self.capacity
        write = plan_row_writes(storage, (end - count) % self.capacity, transitions, "transitions")

        def commit() -> None:
            write()
            self._storage, self._size, self._pos = storage, size, end % self.capacity
            self._is_restored = False

        return commit

    def _check_members(self, transitions: RowsT) -> None:
        remedy = "Use stack.buffer(...) around a ring or prioritised buffer."
        refuse_members(transitions, "a plain buffer", remedy)

    def _filled_storage(self, use: str = "sample from") -> RowsT:
        if self._storage is None or self._size == 0:
            raise ValueError(f"cannot {use} an empty buffer: add transitions first")
        return self._storage


class ReplayBuffer(RingBuffer[Transitions[ActT, ObsT]]):
    """A `RingBuffer` of `Transitions`, typed by their action and their observation."""


def _check_flat(batch: object) -> None:
    if not isinstance(batch, TensorStruct):
        raise TypeError(f"add takes a TensorStruct such as Transitions, got {type(batch).__name__}")
    flags = getattr(batch, "terminated", None)
    # A column `[N, 1]` of flags is flat, except in a rollout (known by its `done`) of one copy.
    if (
        isinstance(flags, Tensor)
        and flags.ndim > 1
        and (flags.shape[1] > 1 or hasattr(batch, "done"))
    ):
        raise ValueError(
            f"add takes a flat batch, but terminated has shape {tuple(flags.shape)}. "
            "For a [T, B] rollout, add rollout.flatten()."
        )
