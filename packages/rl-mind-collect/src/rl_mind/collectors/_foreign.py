"""Giving a user's own environment class the guarantees of a `VecEnv`."""

from collections.abc import Callable
from typing import Generic

from torch import Tensor

from rl_mind.env import EnvStep, VecEnv, VecEnvLike
from rl_mind.support import ObsT, copy_tree, count_rows


def guarded(env: VecEnvLike[ObsT], on_error: Callable[[], None]) -> VecEnvLike[ObsT]:
    """`env`, with a `step` that changes no action and gives checked tensors of its own.

    If a user's `step` raises, nobody can know whether the copies moved: `on_error` is then called.
    """
    return env if getattr(env.step, "__func__", None) is VecEnv.step else _Guard(env, on_error)


class _Guard(Generic[ObsT]):
    def __init__(self, env: VecEnvLike[ObsT], on_error: Callable[[], None]) -> None:
        self.num_envs, self.same_step_reset = env.num_envs, env.same_step_reset
        self._env, self._on_error = env, on_error

    def reset(self) -> ObsT:
        return self._env.reset()

    def step(self, actions: Tensor) -> EnvStep[ObsT]:
        try:
            given = self._env.step(copy_tree(actions))
            flags = given.terminated.bool(), given.truncated.bool()
            outcome = EnvStep(given.obs, given.next_obs, given.reward, *flags)
            if count_rows(outcome) != self.num_envs or outcome.reward.ndim != 1:
                raise ValueError(
                    f"step must give one row per copy, with [{self.num_envs}] rewards and flags; "
                    f"got {outcome!r}"
                )
        except BaseException:
            self._on_error()
            raise
        return copy_tree(outcome)
