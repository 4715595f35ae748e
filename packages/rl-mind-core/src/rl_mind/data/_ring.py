"""Ring buffers with uniform sampling. Their base class `SavedRing` only adds checkpoints."""

from typing import Generic

import torch
from typing_extensions import TypeVar

from rl_mind.core import TensorStruct
from rl_mind.core._actor import ActT, ObsT
from rl_mind.core._assign import fitted_columns
from rl_mind.core._checks import whole_number
from rl_mind.core._interruption import Commit, complete
from rl_mind.core._members import refuse_members
from rl_mind.core._tree import take_rows
from rl_mind.data._batches import Transitions
from rl_mind.data._storage import SavedRing, beside, count_flat_rows, empty_storage

RowsT = TypeVar("RowsT", bound=TensorStruct, default=Transitions)


class RingBuffer(SavedRing, Generic[RowsT]):
    """Keeps the latest `capacity` rows of any struct. The first `add` sets the layout.

    Args:
        capacity: The number of rows to keep. `1e6` is accepted.
        device: Where the rows live. By default, where the first batch is.
        generator: A CPU generator for `sample`. By default, torch's global one.
    """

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
        write = self._prepare_write(transitions)  # Raises if the batch does not fit.
        complete(write)  # Runs to its end even after Ctrl-C, so that no row is half written.

    def _prepare_write(self, transitions: RowsT) -> Commit:
        """Check the batch, and return the function that writes it. Until then, nothing changes."""
        count = count_flat_rows(transitions)
        if count == 0:
            return lambda: None
        storage = self._storage
        if storage is None:
            self._check_members(transitions)
            storage = empty_storage(transitions, self.capacity, self._device)
        elif self._is_restored:  # A checkpoint's rows move to the device of this batch.
            storage = beside(storage, transitions, self._device)
        end, size = self._pos + count, min(self._size + count, self.capacity)
        if count > self.capacity:  # Its first rows would only be overwritten by its last.
            transitions, count = transitions[-self.capacity :], self.capacity
        start = (end - count) % self.capacity
        room = self.capacity - start
        columns = fitted_columns(storage, transitions, "transitions")  # A pair for each tensor.

        def write() -> None:
            # By slices, since torch cannot write some dtypes, such as uint16, through an index.
            for column, rows in columns:
                if count <= room:
                    column[start : start + count] = rows
                else:  # The batch wraps round the end of the ring.
                    column[start:], column[: count - room] = rows[:room], rows[room:]
            self._storage, self._size, self._pos = storage, size, end % self.capacity
            self._is_restored = False

        return write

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

    def _check_members(self, transitions: RowsT) -> None:
        """Refuse the rows of a stack of seeds, which `sample` would mix."""
        remedy = "Use stack.buffer(...) around a ring or prioritised buffer."
        refuse_members(transitions, "a plain buffer", remedy)

    def _filled_storage(self, use: str = "sample from") -> RowsT:
        if self._storage is None or self._size == 0:
            raise ValueError(f"cannot {use} an empty buffer: add transitions first")
        return self._storage


class ReplayBuffer(RingBuffer[Transitions[ActT, ObsT]]):
    """A `RingBuffer` of `Transitions`, typed by their action and their observation."""
