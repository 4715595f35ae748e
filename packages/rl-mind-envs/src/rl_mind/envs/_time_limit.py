"""Let an environment learn the `max_episode_steps` given to `gymnasium.make`."""

import sys
from typing import TypeVar

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

ObsT = TypeVar("ObsT")
ActT = TypeVar("ActT")


class TimeLimitAwareEnv(gym.Env[ObsT, ActT]):
    """An environment with a step limit of its own, which must not undercut `TimeLimit` silently.

    `gymnasium.make` passes `max_episode_steps` to a wrapper only, and leaves it out of the spec
    that it gives the environment. So it is read from `make`'s own frame as the spec is assigned.
    """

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
            if limit is not None and limit != -1:
                self._meet_time_limit(limit)

    def _meet_time_limit(self, max_episode_steps: int) -> None:
        """React to being wrapped in `TimeLimit(max_episode_steps)`."""
        raise ValueError(
            f"max_episode_steps={max_episode_steps} would count the steps of the whole batch and "
            f"replace its flags: give {type(self).__name__}'s copies max_steps instead"
        )
