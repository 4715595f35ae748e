"""Real `GridWorldEnv`s on one map, behind the interface of a single environment."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector import SyncVectorEnv
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._size import checked_copies
from rl_mind.envs._checks import checked_seed
from rl_mind.envs._drawing.figure import draw_figure
from rl_mind.envs._drawing.picture import Frame, draw_frames
from rl_mind.envs._drawing.screen import ScreenEnv
from rl_mind.envs._grid.checks import batch_action_space, checked_actions, time_limit_error
from rl_mind.envs._grid.single import GridWorldEnv

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class GymVectorGridWorldEnv(ScreenEnv[NDArray[np.float32]]):
    """`n_envs` `GridWorldEnv`s in a `SyncVectorEnv`: one that ends resets on the next step.

    Args:
        n_envs: How many copies there are.
        make_env_kwargs: `GridWorldEnv`'s arguments.
        base_seed: Seeds the one map; by default the seed in `make_env_kwargs`, else fresh entropy.
        render_mode: By default the mode in `make_env_kwargs`. The copies are tiled in one picture.

    Attributes:
        envs: The copies.
        vector_env: The `SyncVectorEnv` that steps them.
        grid_map: The map they share.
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
        self.n_envs = checked_copies("n_envs", n_envs)
        self.base_seed = checked_seed("base_seed", base_seed)
        if self.base_seed is not None:
            settings["seed"] = self.base_seed
        # Copies in human mode would each take over the window in turn.
        settings["render_mode"] = self.render_mode and "rgb_array"
        template = GridWorldEnv(**settings)
        template._color_floors(None)
        self.grid_map = template.grid_map
        self.vector_env = SyncVectorEnv([partial(copy.deepcopy, template)] * self.n_envs)
        self.envs = [env for env in self.vector_env.envs if isinstance(env, GridWorldEnv)]
        self.single_action_space = template.action_space
        self.single_observation_space = template.observation_space
        self.action_space = self.vector_env.action_space = batch_action_space(self.n_envs)
        self.observation_space = self.vector_env.observation_space

    def _on_time_limit(self, max_episode_steps: int) -> None:
        raise time_limit_error(self, max_episode_steps)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """Start every copy. Copy `i` draws its starts from `seed + i`, or from `seed[i]`."""
        seeds: int | list[int | None] | None
        if isinstance(seed, Sequence | np.ndarray):
            seeds = [checked_seed("seed", one) for one in seed]
            if len(seeds) != self.n_envs:
                raise ValueError(f"seed must be an int or {self.n_envs} of them, got {len(seeds)}")
        else:
            seeds = checked_seed("seed", seed)
            super().reset(seed=seeds)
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

    def render_map(
        self,
        *,
        values: ArrayLike | None = None,
        policy: ArrayLike | None = None,
        trajectory: ArrayLike | None = None,
        title: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the map with every copy's agent, as `GridWorldEnv.render_map` draws one."""
        started = [env.agent_pos for env in self.envs if env._cell is not None]
        agents, tiles = np.array(started, np.int64).reshape(-1, 2), self.envs[0]._tiles
        return draw_figure(self.grid_map, tiles, agents, values, policy, trajectory, title, ax)

    def _frame(self) -> Frame:
        self.envs[0]._require_reset("render()")
        agents = np.array([env.agent_pos for env in self.envs])
        seen = np.array([env.see_pos for env in self.envs])
        return draw_frames(self.grid_map, self.envs[0]._tiles, agents, seen)

    def close(self) -> None:
        """Close the copies and the window."""
        self.vector_env.close()
        super().close()
