"""Checking what a user's actor and environment give a collector."""

import math
from collections.abc import Callable
from typing import Generic

import torch
from torch import Tensor

import rl_mind._shared_core as core
from rl_mind._shared_core import ActT, NotFiniteError, ObsT, Tree
from rl_mind.core import TensorStruct
from rl_mind.env import EnvStep, VecEnv, VecEnvLike
from rl_mind.env._backends._vendors import SAME_STEP_REMEDY


def guarded(env: VecEnvLike[ObsT], before_step: Callable[[], None]) -> VecEnvLike[ObsT]:
    """`env`, with a `step` that changes no action and gives checked tensors of its own.

    A user's class does not count its moves. So that no error or Ctrl-C can leave a collector with
    an observation that is out of date, `before_step` makes it forget the one that it holds.
    """
    return env if getattr(env.step, "__func__", None) is VecEnv.step else _Guard(env, before_step)


class _Guard(Generic[ObsT]):
    def __init__(self, env: VecEnvLike[ObsT], before_step: Callable[[], None]) -> None:
        self.num_envs, self.same_step_reset = env.num_envs, env.same_step_reset
        self.reset, self._step, self._before_step = env.reset, env.step, before_step

    def step(self, actions: Tensor) -> EnvStep[ObsT]:
        self._before_step()
        given = self._step(core.copy_tree(actions))
        flags = given.terminated.bool(), given.truncated.bool()
        outcome = EnvStep(given.obs, given.next_obs, given.reward, *flags)
        if core.count_rows(outcome) != self.num_envs or outcome.reward.ndim != 1:
            raise ValueError(
                f"step must give one row per environment, with [{self.num_envs}] rewards and "
                f"flags; got {outcome!r}"
            )
        return core.copy_tree(outcome)


def check_rewards(reward: Tensor) -> None:
    """Refuse a NaN among the rewards `[B]`, which would soon be in every weight."""
    total = sum(reward.tolist()) if reward.numel() < 100 else reward.sum().item()  # The quicker.
    if math.isnan(total) and any(nan := reward.isnan().tolist()):
        raise NotFiniteError(
            f"sub-environment {nan.index(True)} gave a reward of NaN. Repair the "
            "environment, or replace such rewards in a wrapper."
        )


def checked_action(action: ActT, num_envs: int) -> ActT:
    """A copy of what the actor returned, which must be an `Action` `[num_envs, ...]`."""
    if not (isinstance(action, TensorStruct) and hasattr(action, "value")):
        raise TypeError(
            f"the actor's forward must return an Action, got {type(action).__name__}. "
            "Wrap the tensor: Action(value)."
        )
    for name, tensor in core.named_tensors(action, "action"):
        if name != "action.value" and tensor.shape[:1] != (num_envs,):  # The env checks `value`.
            raise ValueError(
                f"{name} must have one row for each of the {num_envs} environments, "
                f"got shape {tuple(tensor.shape)}"
            )
    return core.map_tensors(_recorded, action)


def _recorded(tensor: Tensor) -> Tensor:
    dtype = core.recorded_dtype(tensor)
    return tensor.to(dtype=dtype, copy=True, memory_format=torch.contiguous_format)


def check_same_step_reset(env: VecEnvLike[Tree]) -> None:
    """Refuse next-step resets, of which a rollout would hold rows that are no steps."""
    if not env.same_step_reset:
        remedy = ""
        if getattr(env, "backend", None) == "native":
            remedy = (
                ". If it can reset single sub-environments, give same_step_reset=True to "
                f"VecEnv.from_vector. If not, it will refuse. {SAME_STEP_REMEDY}"
            )
        raise ValueError(
            "RolloutCollector needs a VecEnv built with same_step_reset=True: with next-step "
            f"resets, some rows of a rollout would not be real steps{remedy}"
        )
