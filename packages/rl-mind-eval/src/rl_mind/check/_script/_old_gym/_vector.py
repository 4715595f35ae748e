"""The old vector environments, which reset in the very step that ends an episode."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ._api import Api
from ._envs import AsGymnasiumWrapper, Env


class VectorEnv(Env):
    """`gym.vector.SyncVectorEnv` and `AsyncVectorEnv`: Gymnasium's, with the old infos."""

    def __init__(self, env_fns: Iterable[Callable[[], Env]], **kwargs: object) -> None:
        self.envs = [make() for make in env_fns]
        makers = [partial(AsGymnasiumWrapper, env) for env in self.envs]
        self._batch = SyncVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_batch"), name)

    def reset(self, **kwargs: Any) -> object:
        result = self._batch.reset(**kwargs)
        return result if Api.reset_gives_pair else result[0]

    def step(self, actions: object) -> tuple[object, ...]:
        obs, rewards, terminated, truncated, infos = self._batch.step(actions)
        each = [_info_of(infos, index) for index in range(len(self.envs))]
        if not Api.step_gives_five:  # a list of infos, each from before the reset
            for index in np.flatnonzero(terminated | truncated):
                info = each[index]
                each[index] = {**info["final_info"], "terminal_observation": info["final_obs"]}
            return obs, rewards, terminated | truncated, each
        if "final_obs" in infos:
            infos["final_observation"] = infos.pop("final_obs")
            infos["_final_observation"] = infos.pop("_final_obs")
            infos["final_info"] = np.array([info.get("final_info") for info in each])
        return obs, rewards, terminated, truncated, infos


def _info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    """One environment's share of Gymnasium's infos, where `_key` marks those that have `key`."""
    return {
        key: _info_of(value, index) if isinstance(value, dict) else value[index]
        for key, value in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][index]
    }
