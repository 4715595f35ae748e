"""Replay that gives each member its own rows back."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rl_mind.core._checks import whole_number
from rl_mind.core._interruption import Commit, complete
from rl_mind.core._members import mark_members, members_in
from rl_mind.core._plain import StateDict, check_settings
from rl_mind.core._tree import count_rows, join_trees, take_rows
from rl_mind.data import PrioritizedBatch, PrioritizedBuffer, RingBuffer
from rl_mind.data._ring import RowsT
from rl_mind.stacking._rows import rows_each


class StackedRingBuffer(RingBuffer[RowsT]):
    """One ring for all members. Its length and its batch size count the rows of one."""

    def __init__(self, model: RingBuffer[RowsT], size: int) -> None:
        super().__init__(size * model.capacity, device=model._device, generator=model._generator)
        self._members = torch.arange(size, device="cpu")

    def __len__(self) -> int:
        return self._size // len(self._members)

    def sample(self, batch_size: int) -> RowsT:
        shape = whole_number("batch_size", batch_size, minimum=0), len(self._members)
        storage = self._filled_storage()
        turns = torch.randint(len(self), shape, generator=self._generator, device="cpu")
        batch = take_rows(storage, (turns * shape[1] + self._members).flatten())
        return mark_members(batch, shape[1])

    def state_dict(self) -> StateDict:
        return super().state_dict() | {"members": len(self._members)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        check_settings(self, {"members": 1, **state}, members=len(self._members))
        super().load_state_dict(state)

    def _check_members(self, transitions: RowsT) -> None:
        if (size := members_in(transitions)) not in (1, len(self._members)):
            raise ValueError(
                f"the batch holds {size} seeds, and this buffer {len(self._members)}. Give "
                "stacked_env one seed for each member of the stack."
            )

    def _prepare_write(self, transitions: RowsT) -> Commit:
        commit = super()._prepare_write(transitions)
        rows_each(count_rows(transitions), len(self._members), "the batch to add")
        return commit


class StackedPrioritizedBuffer(PrioritizedBuffer[RowsT]):
    """A buffer for each member, since priorities and their weights are relative."""

    def __init__(self, model: PrioritizedBuffer[RowsT], size: int) -> None:
        self.capacity, self.alpha, ring = model.capacity, model.alpha, model._ring
        self._buffers = [
            PrioritizedBuffer[RowsT](
                self.capacity, alpha=self.alpha, device=ring._device, generator=ring._generator
            )
            for _ in range(size)
        ]

    def __len__(self) -> int:
        return len(self._buffers[0])

    def add(self, transitions: RowsT) -> None:
        size = len(self._buffers)
        rows_each(len(transitions), size, "the batch to add")
        complete(*[x._prepare_write(transitions[n::size]) for n, x in enumerate(self._buffers)])

    def sample(self, batch_size: int, beta: float = 0.4) -> PrioritizedBatch[RowsT]:
        batches = [buffer.sample(batch_size, beta) for buffer in self._buffers]
        return mark_members(join_trees(_in_turns, batches, "batch"), len(batches))

    def rows(self) -> RowsT:
        return join_trees(_in_turns, [buffer.rows() for buffer in self._buffers], "rows")

    def update_priorities(self, ids: Tensor, errors: Tensor) -> None:
        size = len(self._buffers)
        self._buffers[0]._checked(ids, errors)  # All members have had equally many rows.
        rows_each(len(ids), size, "ids")
        for member, buffer in enumerate(self._buffers):
            buffer.update_priorities(ids[member::size], errors[member::size])

    def state_dict(self) -> StateDict:
        states = [buffer.state_dict() for buffer in self._buffers]
        return {"members": len(states), "buffers": states}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        check_settings(self, {"members": 1, **state}, members=len(self._buffers))
        for buffer, own in zip(self._buffers, state["buffers"], strict=True):
            buffer.load_state_dict(own)


def _in_turns(parts: list[Tensor]) -> Tensor:
    return torch.stack(parts, 1).flatten(0, 1)
