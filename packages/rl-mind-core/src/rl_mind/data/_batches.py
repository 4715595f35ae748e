"""What the collectors return. Where observations are structs, so are the `obs` fields."""

from dataclasses import dataclass
from typing import Generic, Self

import torch
from torch import Tensor

from rl_mind.core import ActionT, StateT, TensorStruct
from rl_mind.core._tree import join, map_tensors


@dataclass(frozen=True)
class Transitions(TensorStruct, Generic[ActionT]):
    """Independent steps, for off-policy learning.

    Attributes:
        obs: `[N, ...]`.
        action: `[N, ...]`.
        reward: `[N]`.
        next_obs: `[N, ...]`, where the action led, even at the end of an episode.
        terminated: `[N]`, true where nothing follows `next_obs`. False at a time limit.
    """

    obs: Tensor
    action: ActionT
    reward: Tensor
    next_obs: Tensor
    terminated: Tensor


@dataclass(frozen=True)
class Rollout(TensorStruct, Generic[ActionT]):
    """`T` consecutive steps of `B` copies, for on-policy learning. Episodes may end inside it.

    Attributes:
        obs: `[T, B, ...]`.
        action: `[T, B, ...]`.
        reward: `[T, B]`.
        next_obs: `[T, B, ...]`, where the action led, even at the end of an episode.
        terminated: `[T, B]`, true where nothing follows `next_obs`.
        truncated: `[T, B]`, true where the episode was cut short, so `next_obs` still has a value.
    """

    obs: Tensor
    action: ActionT
    reward: Tensor
    next_obs: Tensor
    terminated: Tensor
    truncated: Tensor

    @property
    def done(self) -> Tensor:
        """`[T, B]`, true where an episode ends for either reason."""
        return self.terminated | self.truncated

    def flatten(self) -> Self:
        """Merge time and copies: `[T, B, ...]` becomes `[T * B, ...]`."""
        check_rollout(self)
        return map_tensors(lambda tensor: tensor.flatten(0, 1), self)


@dataclass(frozen=True)
class RecurrentRollout(Rollout[ActionT], Generic[ActionT, StateT]):
    """A recurrent actor's rollout. Replay it from `state[0]`, clearing the state after `done`.

    Attributes:
        state: `[T, B, ...]`, the state that the actor was given with `obs`.
        first: `[T, B]`, true on the first step of an episode.
    """

    state: StateT
    first: Tensor


@dataclass(frozen=True)
class Episode(Generic[ActionT]):
    """One whole episode of `T` steps.

    Attributes:
        obs: `[T, ...]`.
        action: `[T, ...]`.
        reward: `[T]`.
        final_obs: `[...]`, where the last action led.
        terminated: False if the episode was cut short, so that `final_obs` still has a value.
    """

    obs: Tensor
    action: ActionT
    reward: Tensor
    final_obs: Tensor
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
    def all_obs(self) -> Tensor:
        """`[T + 1, ...]`: `obs`, then `final_obs`."""
        return join(torch.cat, [self.obs, map_tensors(lambda x: x[None], self.final_obs)], "obs")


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
