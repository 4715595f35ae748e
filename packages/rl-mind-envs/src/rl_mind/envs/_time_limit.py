"""Let an environment learn the `max_episode_steps` given to `gymnasium.make`.

A GridWorld has a step limit of its own, which must not end episodes before that one silently. But
`make` gives the value to the `TimeLimit` wrapper alone: the constructor does not get it, the spec
that the environment is assigned leaves it out, and an environment cannot see its wrappers. So it is
read from `make`'s stack frame, at the moment when `make` assigns the spec.
"""

import sys
from typing import Any, TypeVar

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

ObsT = TypeVar("ObsT")


class TimeLimitAwareEnv(gym.Env[ObsT, Any]):
    """An environment whose `_on_time_limit` is called if `gymnasium.make` gives it a limit."""

    _spec: EnvSpec | None = None

    @property
    def spec(self) -> EnvSpec | None:
        """The spec that this environment was made from, if any."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec
        caller = sys._getframe(1)
        if caller.f_code is gym.envs.registration.make.__code__:
            limit = caller.f_locals.get("max_episode_steps")
            if limit is None:
                limit = getattr(caller.f_locals.get("env_spec"), "max_episode_steps", None)
            if limit is not None and limit != -1:  # -1 asks for no limit.
                self._on_time_limit(limit)

    def _on_time_limit(self, max_episode_steps: int) -> None:
        """React to being wrapped in `TimeLimit`, which a batch of environments must refuse."""
        raise ValueError(
            f"max_episode_steps={max_episode_steps} would count the steps of the whole batch and "
            f"replace its flags: give {type(self).__name__}'s environments max_steps instead"
        )
