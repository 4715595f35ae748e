"""Parallel GridWorlds on one map, stepped as arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from rl_mind.batched._base import Array, BatchedEnv, Flags, Rewards
from rl_mind.batched._draws import Rows
from rl_mind.envs._grid.checks import checked_actions
from rl_mind.envs._grid.geometry import padded_index
from rl_mind.envs._grid.rules import slipped
from rl_mind.envs._grid.single import SingleGridWorld

_NO_DRAWS = np.zeros(0)


class BatchedGridWorld(BatchedEnv):
    """Parallel environments like `single`, with the very numbers of a `SyncVectorEnv` over them.

    Attributes:
        grid_map: The map that they share.
        rules: Its tables.
    """

    def __init__(
        self,
        single: SingleGridWorld[Any],
        num_envs: int,
        autoreset_mode: AutoresetMode,
        max_episode_steps: int | None,
    ) -> None:
        if max_episode_steps is not None:
            single._on_time_limit(max_episode_steps)
        # `TimeLimit` also truncates a step that reaches the goal; the world's own limit does not.
        self._goal_beats_limit = max_episode_steps is None or single.max_steps < max_episode_steps
        limit = single.max_steps if self._goal_beats_limit else max_episode_steps
        super().__init__(single, num_envs, autoreset_mode, limit)
        self.grid_map, self.rules, self._single = single.grid_map, single.rules, single
        self._cells = np.zeros(self.num_envs, np.int64)
        self._moves = np.full(self.num_envs, -1)  # -1 before an episode's first step.

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> Array:
        grid_map = self.grid_map
        random_start = len(grid_map._start_cells) > 1
        uniform = self.random_draws.take(rows) if random_start else np.zeros(len(rows))
        cells = grid_map._sample_start(uniform)
        self._cells[rows], self._moves[rows] = cells, -1
        draws = self.random_draws.take(rows) if self._single._random_observations else _NO_DRAWS
        values = grid_map.grid.take(padded_index(cells, grid_map.w))
        return self._single._observe_many(cells, values, draws)

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        rules, draws = self.rules, _NO_DRAWS
        if slip := self._single._slip:
            actions = slipped(actions, self._draws_except(waiting), slip)
        self._moves = moves = 4 * self._cells + actions
        self._cells = rules.next_cell.take(moves)
        if self._single._random_observations:
            draws = self._draws_except(waiting)
        obs = self._single._observe_many(self._cells, rules.seen_value.take(moves), draws)
        return obs, rules.reward.take(moves), rules.terminated.take(moves)

    def step(self, actions: ArrayLike) -> tuple[Array, Rewards, Flags, Flags, dict[str, Any]]:
        """Apply `(num_envs,)` actions, or one to all."""
        checked = checked_actions(actions, self.num_envs)
        return super().step(checked if checked.ndim else np.full(self.num_envs, checked))

    def advance(self, actions: Array) -> tuple[Array, Array, Rewards, Flags, Flags]:
        """Step with actions that are known to be valid; see `BatchedEnv.advance`."""
        obs, next_obs, reward, terminated, truncated = super().advance(actions)
        if self._goal_beats_limit:
            truncated = truncated > terminated
        return obs, next_obs, reward, terminated, truncated

    def get_state_arrays(self) -> dict[str, Array]:
        return {"cells": self._cells, "moves": self._moves}

    def set_state_arrays(self, state: Mapping[str, Array]) -> None:
        self._cells, self._moves = state["cells"], state["moves"]

    def copy_state_to(self, row: int, env: SingleGridWorld[Any]) -> None:
        move = int(self._moves[row])
        env._cell, env._move = int(self._cells[row]), None if move < 0 else move
        env._steps = self._clock - int(self._began[row])
        env._running = env._steps < env.max_steps and divmod(env._cell, env.w) != env.pos_goal

    def checkpoint_settings(self) -> dict[str, Any]:
        return {
            **super().checkpoint_settings(),
            **self._single._signature(),
            "goal_beats_limit": self._goal_beats_limit,
        }
