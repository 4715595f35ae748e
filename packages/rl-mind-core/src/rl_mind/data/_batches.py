"""What the collectors return.

Each class is generic in its kind of action and of observation. By default they are `Action` and a
tensor, so `Transitions` alone is `Transitions[Action, Tensor]`.

A collector leaves two notes on a batch: when each row of a rollout was collected, so that n-step
and sequence replay see a gap; and how many seeds share the rows of a stack, so that a plain buffer
can refuse them. They are attributes of its tensors (the times, of `truncated`), since a field would
show up in every program that builds or joins batches. `NotedRows` and `NotedSteps` are
`TensorStruct`s that pass the notes on to a part, a join or a copy, and change no number.
"""

from dataclasses import dataclass
from typing import Generic, Self

import torch
from torch import Tensor

from rl_mind.core._actor import ActT_co, MemoryT_co, ObsT_co
from rl_mind.core._members import mark_members, members_in
from rl_mind.core._tree import join_trees, map_tensors
from rl_mind.data._notes import NotedRows, NotedSteps, check_rollout


@dataclass(frozen=True)
class Transitions(NotedRows, Generic[ActT_co, ObsT_co]):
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


@dataclass(frozen=True)
class Rollout(NotedSteps, Generic[ActT_co, ObsT_co]):
    """`T` consecutive steps of `B` parallel environments, for on-policy learning.

    Episodes may end inside it.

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
        """Merge time and environments: `[T, B, ...]` becomes `[T * B, ...]`."""
        check_rollout(self)
        flat = map_tensors(lambda tensor: tensor.flatten(0, 1), self)
        return mark_members(flat, members_in(self.truncated))  # It is still a stack's, if it was.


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
