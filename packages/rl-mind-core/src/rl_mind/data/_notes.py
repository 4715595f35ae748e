"""Keeping a collector's notes on a batch that is cut, joined or copied.

They say how many seeds share its rows (see `core/_members.py`) and, for a rollout, when each row
was collected. The times are an attribute of the `truncated` tensor, where they also survive
`dataclasses.replace`.
"""

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor

from rl_mind.core import TensorStruct
from rl_mind.core._members import mark_members, members_in
from rl_mind.core._tree import map_tensors


class NotedRows(TensorStruct):
    """The base of `Transitions`. A join or a copy still says that it is a stack's."""

    reward: Tensor

    @classmethod
    def cat(cls, items: Sequence[Self]) -> Self:
        """Concatenate along the leading dimension. Mixed classes give their common base."""
        items = list(items)
        return mark_members(super().cat(items), members_in(items[0]))

    def _map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        mapped = map_tensors(fn, self)
        is_whole = getattr(mapped.reward, "shape", None) == self.reward.shape
        return mark_members(mapped, members_in(self.reward)) if is_whole else mapped


class NotedSteps(TensorStruct):
    """The base of `Rollout`. A part, a join or a copy also says when it was collected."""

    terminated: Tensor
    truncated: Tensor

    def __getitem__(self, index: Any) -> Self:
        part, times = super().__getitem__(index), times_of(self)
        if times is not None and part.truncated.ndim == 2 and part.truncated.numel():
            rows = index[0] if isinstance(index, tuple) and index else index
            if isinstance(rows, slice):
                set_times(part, times[rows])
            else:
                grid = torch.tensor(times, device=self.truncated.device)[:, None]
                set_times(part, grid.expand_as(self.truncated)[index][:, 0].tolist())
        is_in_time = isinstance(index, slice) and self.truncated.ndim == 2
        return mark_members(part, members_in(self.truncated)) if is_in_time else part

    @classmethod
    def cat(cls, items: Sequence[Self]) -> Self:
        """Join rollouts in time. Mixed classes give their common base."""
        items = list(items)
        joined = super().cat(items)
        if isinstance(joined, NotedSteps) and all(times := [times_of(x) for x in items]):
            set_times(joined, [time for each in times for time in each or ()])
        return mark_members(joined, members_in(items[0]))

    def _map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        mapped = map_tensors(fn, self)
        if getattr(mapped.truncated, "shape", None) == self.truncated.shape:
            set_times(mapped, times_of(self))
            mark_members(mapped, members_in(self))
        return mapped


def set_times(rollout: NotedSteps, times: Sequence[int] | None) -> None:
    """Note when each row of a `[T, B]` rollout began, on its collector's clock.

    Sequence and n-step replay join two steps only if their times follow each other.
    """
    if times is not None and rollout.truncated.ndim == 2 and len(rollout.truncated) == len(times):
        vars(rollout.truncated)["rollout_times"] = tuple(times)  # `torch.load` refuses a range.


def times_of(rollout: NotedSteps) -> Sequence[int] | None:
    """What `set_times` has noted, if anything."""
    span = getattr(rollout.truncated, "rollout_span", None)  # The note of an older pickle.
    times: Sequence[int] | None = getattr(rollout.truncated, "rollout_times", span and range(*span))
    return times


def check_rollout(rollout: object) -> None:
    """Refuse anything but a `[T, B]` rollout."""
    if not isinstance(rollout, NotedSteps):
        raise TypeError(
            f"expected a Rollout, got {type(rollout).__name__}: steps must be in time order, "
            "as a RolloutCollector gives them"
        )
    if rollout.terminated.ndim != 2:
        raise ValueError(
            "expected a [T, B] rollout, but terminated has shape "
            f"{tuple(rollout.terminated.shape)}. Was it already flattened or indexed?"
        )
