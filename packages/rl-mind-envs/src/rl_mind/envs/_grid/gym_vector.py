"""Real `GridWorldEnv`s on one map, behind the interface of a single environment."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._inputs import Seed, is_integer, seed_per_env
from rl_mind.batched._size import checked_num_envs
from rl_mind.envs._checks import checked_seed
from rl_mind.envs._grid.checks import batch_action_space, checked_actions
from rl_mind.envs._grid.drawn_env import DrawnEnv
from rl_mind.envs._grid.map import GridMap
from rl_mind.envs._grid.single import GridWorldEnv


class GymVectorGridWorldEnv(DrawnEnv[NDArray[np.float32]]):
    """`n_envs` `GridWorldEnv`s in a `SyncVectorEnv`: one that ends resets on the next step.

    Args:
        n_envs: The number of parallel environments.
        make_env_kwargs: `GridWorldEnv`'s arguments.
        base_seed: Seeds the one map; by default the seed in `make_env_kwargs`, else fresh entropy.
        render_mode: By default the mode in `make_env_kwargs`. One picture tiles all environments.

    Attributes:
        envs: The sub-environments.
        vector_env: The `SyncVectorEnv` that steps them.
    """

    def __init__(
        self,
        n_envs: int,
        make_env_kwargs: Mapping[str, Any] | None = None,
        base_seed: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        settings = dict(make_env_kwargs or {})
        super().__init__(settings.get("render_mode") if render_mode is None else render_mode)
        self.n_envs = checked_num_envs("n_envs", n_envs)
        self.base_seed = checked_seed("base_seed", base_seed)
        if self.base_seed is not None:
            settings["seed"] = self.base_seed
        # Environments in human mode would each take over the window in turn.
        settings["render_mode"] = self.render_mode and "rgb_array"
        template = GridWorldEnv(**settings)
        template._color_floors(None)
        self.vector_env = SyncVectorEnv([partial(copy.deepcopy, template)] * self.n_envs)
        self.envs = [env for env in self.vector_env.envs if isinstance(env, GridWorldEnv)]
        self.single_action_space = template.action_space
        self.single_observation_space = template.observation_space
        self.action_space = self.vector_env.action_space = batch_action_space(self.n_envs)
        self.observation_space = self.vector_env.observation_space

    @property
    def grid_map(self) -> GridMap:
        """The map that the environments share."""
        return self.envs[0].grid_map

    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Start all environments. Environment `i` is seeded with `seed + i`, or with `seed[i]`."""
        seeds = seed_per_env(seed, self.n_envs)
        super().reset(seed=int(seed) if is_integer(seed) else None)
        obs, info = self.vector_env.reset(seed=seeds, options=options and dict(options))
        if self.render_mode == "human":
            self.render()
        return obs, info

    def step(self, actions: ArrayLike) -> tuple[NDArray[np.float32], Any, Any, Any, dict[str, Any]]:
        """Apply `(n_envs,)` actions, or one to all; return what `SyncVectorEnv` does."""
        self.envs[0]._require_reset("step()")
        checked = np.broadcast_to(checked_actions(actions, self.n_envs), self.n_envs)
        obs, reward, terminated, truncated, info = self.vector_env.step(checked)
        if self.render_mode == "human":
            self.render()
        return obs, reward, terminated, truncated, info

    def _agents(self) -> NDArray[np.int64]:
        return np.concatenate([env._agents() for env in self.envs])

    def close(self) -> None:
        """Close the environments and the window."""
        self.vector_env.close()
        super().close()
