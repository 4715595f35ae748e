"""What the collectors return.

Each class is generic in its kind of action and of observation. By default they are `Action` and a
tensor, so `Transitions` alone is `Transitions[Action, Tensor]`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self

import torch
from torch import Tensor

from rl_mind.core import TensorStruct
from rl_mind.core._members import mark_members, members_in
from rl_mind.core._tree import join_trees, map_tensors
from rl_mind.core._typing import ActT_co, MemoryT_co, ObsT_co
from rl_mind.data._span import set_times, times_of


@dataclass(frozen=True)
class Transitions(TensorStruct, Generic[ActT_co, ObsT_co]):
    """Independent steps, for off-policy learning.

    Attributes:
        obs: `[N, ...]`.
        action: `[N, ...]`.
        reward: `[N]`.
        next_obs: `[N, ...]`, where the action led, even at the end of an episode.
        terminated: `[N]`, true where nothing follows `next_obs`. False at a time limit.
    """

    obs: ObsT_co
    action: ActT_co
    reward: Tensor
    next_obs: ObsT_co
    terminated: Tensor

    # A join or a copy still says that it is a stack's.
    @classmethod
    def cat(cls, items: Sequence[Self]) -> Self:
        """Concatenate along the leading dimension. Mixed classes give their common base."""
        items = list(items)
        return mark_members(super().cat(items), members_in(items[0]))

    def _map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        mapped = map_tensors(fn, self)
        is_whole = getattr(mapped.reward, "shape", None) == self.reward.shape
        return mark_members(mapped, members_in(self.reward)) if is_whole else mapped


@dataclass(frozen=True)
class Rollout(TensorStruct, Generic[ActT_co, ObsT_co]):
    """`T` consecutive steps of `B` copies, for on-policy learning. Episodes may end inside it.

    Attributes:
        obs: `[T, B, ...]`.
        action: `[T, B, ...]`.
        reward: `[T, B]`.
        next_obs: `[T, B, ...]`, where the action led, even at the end of an episode.
        terminated: `[T, B]`, true where nothing follows `next_obs`.
        truncated: `[T, B]`, true where the episode was cut short. Unless it also terminated,
            `next_obs` still has a value.
    """

    obs: ObsT_co
    action: ActT_co
    reward: Tensor
    next_obs: ObsT_co
    terminated: Tensor
    truncated: Tensor

    @property
    def done(self) -> Tensor:
        """`[T, B]`, true where an episode ends for either reason."""
        return self.terminated | self.truncated

    def flatten(self) -> Self:
        """Merge time and copies: `[T, B, ...]` becomes `[T * B, ...]`."""
        check_rollout(self)
        flat = map_tensors(lambda tensor: tensor.flatten(0, 1), self)
        return mark_members(flat, members_in(self.truncated))

    # A part, a join or a copy still says when it was collected, so that replay sees any gap.
    def __getitem__(self, index: Any) -> Self:
        part, times = super().__getitem__(index), times_of(self.truncated)
        if times is not None and part.truncated.ndim == 2 and part.truncated.numel():
            rows = index[0] if isinstance(index, tuple) and index else index
            if isinstance(rows, slice):
                set_times(part.truncated, times[rows])
            else:
                grid = torch.tensor(times, device=self.truncated.device)[:, None]
                set_times(part.truncated, grid.expand_as(self.truncated)[index][:, 0].tolist())
        is_in_time = isinstance(index, slice) and self.truncated.ndim == 2
        return mark_members(part, members_in(self.truncated)) if is_in_time else part

    @classmethod
    def cat(cls, items: Sequence[Self]) -> Self:
        """Join rollouts in time. Mixed classes give their common base."""
        items = list(items)
        joined = super().cat(items)
        if isinstance(joined, Rollout) and all(times := [times_of(x.truncated) for x in items]):
            set_times(joined.truncated, [time for each in times for time in each or ()])
        return mark_members(joined, members_in(items[0]))

    def _map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        mapped = map_tensors(fn, self)
        if getattr(mapped.truncated, "shape", None) == self.truncated.shape:
            set_times(mapped.truncated, times_of(self.truncated))
            mark_members(mapped, members_in(self))
        return mapped


@dataclass(frozen=True)
class RecurrentRollout(Rollout[ActT_co, ObsT_co], Generic[ActT_co, MemoryT_co, ObsT_co]):
    """A recurrent actor's rollout. Replay it from `state[0]`, clearing the state after `done`.

    Attributes:
        state: `[T, B, ...]`, the state that the actor was given with `obs`.
        first: `[T, B]`, true on the first step of an episode.
    """

    state: MemoryT_co
    first: Tensor


@dataclass(frozen=True)
class Episode(Generic[ActT_co, ObsT_co]):
    """One whole episode of `T` steps.

    Attributes:
        obs: `[T, ...]`.
        action: `[T, ...]`.
        reward: `[T]`.
        final_obs: `[...]`, where the last action led.
        terminated: False if the episode was cut short, so that `final_obs` still has a value.
    """

    obs: ObsT_co
    action: ActT_co
    reward: Tensor
    final_obs: ObsT_co
    terminated: bool

    def __len__(self) -> int:
        return len(self.reward)

    def __repr__(self) -> str:
        ending = "terminated" if self.terminated else "truncated"
        return f"Episode({len(self)} steps, return {self.cumulated_reward:g}, {ending})"

    @property
    def cumulated_reward(self) -> float:
        """The undiscounted return, summed in double precision."""
        total = self.reward.detach().cpu().sum(dtype=torch.float64)
        return float(total.float() if self.reward.dtype == torch.float32 else total)

    @property
    def all_obs(self) -> ObsT_co:
        """`[T + 1, ...]`: `obs`, then `final_obs`."""
        last = map_tensors(lambda tensor: tensor[None], self.final_obs)
        return join_trees(torch.cat, [self.obs, last], "obs")

    def transitions(self) -> Transitions[ActT_co, ObsT_co]:
        """Its `[T, ...]` steps, in order, for a replay buffer."""
        terminated = torch.zeros_like(self.reward, dtype=torch.bool)
        terminated[-1:] = self.terminated
        next_obs = map_tensors(lambda tensor: tensor[1:], self.all_obs)
        return Transitions(self.obs, self.action, self.reward, next_obs, terminated)


def check_rollout(rollout: object) -> None:
    """Refuse anything but a `[T, B]` rollout."""
    if not isinstance(rollout, Rollout):
        raise TypeError(
            f"expected a Rollout, got {type(rollout).__name__}: steps must be in time order, "
            "as a RolloutCollector gives them"
        )
    if rollout.terminated.ndim != 2:
        raise ValueError(
            "expected a [T, B] rollout, but terminated has shape "
            f"{tuple(rollout.terminated.shape)}. Was it already flattened or indexed?"
        )
