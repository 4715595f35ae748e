"""Many agents on one map, stepped with a few array reads."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._size import checked_num_envs, observation_bytes
from rl_mind.envs._checks import checked_seed
from rl_mind.envs._grid.base import DEFAULT_START, GridWorldBase, one_hots
from rl_mind.envs._grid.checks import batch_action_space, checked_actions
from rl_mind.envs._grid.geometry import padded_index
from rl_mind.envs._grid.map import GridMap
from rl_mind.envs._grid.rules import slipped

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

_ENV_BYTES = 80  # Its entries in the arrays of a step, but for the observation.


class VectorGridWorldEnv(GridWorldBase[Floats]):
    """`n_envs` parallel `GridWorldEnv`s that start together and do not reset themselves.

    It takes `GridWorldEnv`'s arguments. The map is made at construction and shared. An
    environment's flag is true on its ending step only; it then keeps its observation and earns 0
    until `reset`. For auto-resets, use `gymnasium.make_vec("GridWorld-OneHot-v0", n)`.

    Attributes:
        n_envs: The number of parallel environments.
        single_obs_dim: The length of one environment's observation, `n_colors + 3`.
    """

    def __init__(
        self,
        h: int = 10,
        w: int = 10,
        obstacle_mask: ArrayLike | None = None,
        n_colors: int = 1,
        pos_goal: ArrayLike = (0, 0),
        pos_agent: ArrayLike = DEFAULT_START,
        see_obstacle: bool = True,
        render_mode: str | None = None,
        n_envs: int = 2,
        seed: int | None = None,
        step_reward: float = 0.0,
        goal_reward: float = 1.0,
        *,
        max_steps: int | None = None,
        map_seed: int | None = None,
        start_pos: ArrayLike | None = None,
        grid_map: GridMap | str | None = None,
        slip: float = 0.0,
    ) -> None:
        self.n_envs = n_envs
        super().__init__(
            *(h, w, obstacle_mask, n_colors, pos_goal, pos_agent, see_obstacle, render_mode),
            *(seed, step_reward, goal_reward),
            max_steps=max_steps,
            map_seed=map_seed,
            start_pos=start_pos,
            grid_map=grid_map,
            slip=slip,
        )

    def _set_up(self) -> None:
        self._color_floors(None)
        self.single_obs_dim = self.n_colors + 3
        self.single_action_space = spaces.Discrete(4)
        self.single_observation_space = spaces.Box(0.0, 1.0, (self.single_obs_dim,), np.float32)
        bytes_each = _ENV_BYTES + observation_bytes(self.single_observation_space)
        self.n_envs = checked_num_envs("n_envs", self.n_envs, bytes_each)
        self.action_space = batch_action_space(self.n_envs)
        self.observation_space = spaces.Box(0, 1, (self.n_envs, self.single_obs_dim), np.float32)
        self._done = np.zeros(self.n_envs, dtype=bool)
        self._steps = 0

    @property
    def done(self) -> Flags:
        """`(n_envs,)`: which environments have ended since the last `reset`."""
        return self._done.copy()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        """Start every environment, and return `(n_envs, single_obs_dim)` observations."""
        if options and "reset_mask" in options:
            raise ValueError(
                "VectorGridWorldEnv resets all its environments together: for reset_mask, use "
                'gymnasium.make_vec("GridWorld-OneHot-v0", n)'
            )
        super().reset(seed=checked_seed("seed", seed))
        self._cell = self.grid_map._sample_start(self.np_random.random(self.n_envs))
        self._move, self._steps, self._done = None, 0, np.zeros(self.n_envs, dtype=bool)
        return self._observe(self.grid.take(padded_index(self._cell, self.w))), {}

    def step(  # type: ignore[override]
        self, actions: ArrayLike
    ) -> tuple[Floats, Floats, Flags, Flags, dict[str, Any]]:
        """Apply `(n_envs,)` actions, or one to all, and return a row per environment."""
        self._require_reset("step()")
        actions, rules = checked_actions(actions, self.n_envs), self._rules
        truncated = np.zeros(self.n_envs, dtype=bool)
        if self._steps < self.max_steps:
            if self._slip:
                actions = slipped(actions, self.np_random.random(self.n_envs), self._slip)
            # An agent that has arrived needs no mask: the tables hold it on the goal, at no reward.
            self._move = move = 4 * self._cell + actions
            self._cell = rules.next_cell.take(move)
            reward = rules.reward.take(move).astype(np.float32)
            on_goal = rules.terminated.take(move)
            terminated, self._done = on_goal > self._done, on_goal
            self._steps += 1
            if self._steps == self.max_steps:
                truncated, self._done = ~on_goal, np.ones(self.n_envs, dtype=bool)
        else:
            reward, terminated = np.zeros(self.n_envs, np.float32), truncated.copy()
        info = {
            "reward_per_env": reward.copy(),
            "terminated_per_env": terminated.copy(),
            "truncated_per_env": truncated.copy(),
        }
        return self._observe(rules.seen_value.take(self._move)), reward, terminated, truncated, info

    def _observe(self, values: NDArray[np.int16]) -> Floats:
        if self.render_mode == "human":
            self.render()
        return one_hots(self.single_obs_dim).take(values, axis=0)
