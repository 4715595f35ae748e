"""Giving a user's own environment class the guarantees of a `VecEnv`."""

from collections.abc import Callable
from typing import Generic

from torch import Tensor

from rl_mind._shared_core import ObsT, copy_tree, count_rows
from rl_mind.env import EnvStep, VecEnv, VecEnvLike


def guarded(env: VecEnvLike[ObsT], before_step: Callable[[], None]) -> VecEnvLike[ObsT]:
    """`env`, with a `step` that changes no action and gives checked tensors of its own.

    A user's class does not count its moves. So that no error or Ctrl-C can leave a collector with
    an observation that the copies have left, `before_step` makes it forget the one that it holds.
    """
    return env if getattr(env.step, "__func__", None) is VecEnv.step else _Guard(env, before_step)


class _Guard(Generic[ObsT]):
    def __init__(self, env: VecEnvLike[ObsT], before_step: Callable[[], None]) -> None:
        self.num_envs, self.same_step_reset = env.num_envs, env.same_step_reset
        self._env, self._before_step = env, before_step

    def reset(self) -> ObsT:
        return self._env.reset()

    def step(self, actions: Tensor) -> EnvStep[ObsT]:
        self._before_step()
        given = self._env.step(copy_tree(actions))
        flags = given.terminated.bool(), given.truncated.bool()
        outcome = EnvStep(given.obs, given.next_obs, given.reward, *flags)
        if count_rows(outcome) != self.num_envs or outcome.reward.ndim != 1:
            raise ValueError(
                f"step must give one row per copy, with [{self.num_envs}] rewards and flags; "
                f"got {outcome!r}"
            )
        return copy_tree(outcome)
