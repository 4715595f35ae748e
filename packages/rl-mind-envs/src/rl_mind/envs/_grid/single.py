"""The single GridWorlds: one agent that observes a cell's type, or its index."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._checks import checked_seed, warn
from rl_mind.envs._grid.base import GridWorldBase, one_hots
from rl_mind.envs._grid.checks import checked_actions
from rl_mind.envs._grid.rules import slip_outcomes, slipped

ObsT = TypeVar("ObsT")
Array = NDArray[Any]

# One look-up checks an action and converts it, whether it is an int, a NumPy int or a whole float.
_ACTIONS = {action: action for action in range(4)}


class SingleGridWorld(GridWorldBase[ObsT]):
    """One agent's episodes; subclasses say what it observes."""

    _steps = 0
    _running = False
    _random_observations = False  # Whether an observation takes one `np_random.random()`.

    @abstractmethod
    def _observe(self, value: int) -> ObsT:
        """Return a fresh observation, given the value of the cell seen."""

    @abstractmethod
    def _observe_many(self, cells: Array, values: Array, draws: Array) -> Array:
        """`_observe` for a batch of agents, given their cells, the values seen and their draws."""

    def _on_time_limit(self, max_episode_steps: int) -> None:
        limit = checked_int("max_episode_steps", max_episode_steps, 1)
        if not self._max_steps_given:
            self.max_steps = limit
        elif self.max_steps < limit:
            warn(
                f"max_steps={self.max_steps} ends episodes before max_episode_steps={limit}: "
                "give only one of them"
            )

    def _signature(self) -> dict[str, Any]:
        """Plain data that tells this world from any other, but for its step limit."""
        rules = [self.see_obstacle, self.step_reward, self.goal_reward]
        rules += [self._slip] if self._slip else []
        return {"world": type(self).__name__, "map": self.grid_map._digest[:16], "rules": rules}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ObsT, dict[str, Any]]:
        """Start an episode. `seed` seeds `np_random`, and the floors if nothing has yet."""
        seed = checked_seed("seed", seed)
        super().reset(seed=seed)
        self._color_floors(seed)
        grid_map = self._rules.grid_map
        # Every draw is one `random()`, so that a batch can make the same ones ahead of time.
        draw = self.np_random.random() if len(grid_map._start_cells) > 1 else 0.0
        self._cell, self._move = int(grid_map._sample_start(draw)), None
        self._steps, self._running = 0, True
        if self.render_mode == "human":
            self.render()
        row, column = divmod(self._cell, grid_map.w)
        return self._observe(grid_map.grid.item(row + 1, column + 1)), {}

    def step(self, action: Any) -> tuple[ObsT, float, bool, bool, dict[str, Any]]:
        """Move up (0), right (1), down (2) or left (3), unless a wall or an obstacle is there."""
        if not self._running:
            self._require_reset("step()")
            raise ResetNeeded("step() after the end of the episode: call reset() first")
        try:
            move = 4 * self._cell + _ACTIONS[action]
        except (KeyError, TypeError):
            move = None
        if move is None:
            move = 4 * self._cell + int(checked_actions(action, None))
        if self._slip:
            move = 4 * self._cell + slipped(move % 4, self.np_random.random(), self._slip)
        next_cell, seen_value, reward, ends = self._rules._flat
        self._cell, self._move = next_cell[move], move
        self._steps = steps = self._steps + 1
        terminated, truncated = ends[move], False
        if terminated or steps >= self.max_steps:
            self._running, truncated = False, not terminated
        if self.render_mode == "human":
            self.render()
        return self._observe(seen_value[move]), reward[move], terminated, truncated, {}


class GridWorldEnv(SingleGridWorld[NDArray[np.float32]]):
    """A walled grid in which the agent sees one cell's type, never its position.

    - Actions, `Discrete(4)`: up, right, down, left. A wall or an obstacle blocks the move.
    - Observation: a float32 one-hot of length `n_colors + 3` (floors, wall, obstacle, goal) of the
      agent's cell or, after a blocked move with `see_obstacle`, of the cell that blocked it.
    - Reward: `goal_reward` on reaching the goal, which terminates; otherwise `step_reward`.
    - Step `max_steps` truncates, unless it reaches the goal.

    Args:
        h: Rows of the inner grid, which has a wall around it. `h * w` is at most 4,000,000.
        w: Columns of the inner grid.
        obstacle_mask: `(h, w)`, true on obstacles.
        n_colors: How many kinds of floor there are. The fewer, the more the task needs memory.
        pos_goal: The goal's inner `(row, column)`.
        pos_agent: The start: a cell, or `(h, w)` weights (ignored on obstacles and the goal).
        see_obstacle: Whether a blocked move shows what blocked it.
        render_mode: `"rgb_array"`, `"human"` or None.
        seed: Seeds the floors, and only them. Without it they come from `map_seed`, else from the
            first `reset`'s seed, else from fresh entropy; after that they never change.
        step_reward: The reward of a step that does not reach the goal.
        goal_reward: The reward of the step that does.
        max_steps: By default the `max_episode_steps` given to `gymnasium.make`, else `h * w`.
        map_seed: Seeds the floors when `seed` is None.
        start_pos: Another name for `pos_agent`.
        grid_map: A `GridMap` or its text, in place of `h`, `w`, `obstacle_mask`, `pos_goal` and
            `pos_agent`. A map of one colour is coloured at random if `n_colors` is more.
        slip: The chance that a move goes sideways, half of it to each side. FrozenLake has 2/3.
    """

    def _set_up(self) -> None:
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Box(0.0, 1.0, (self.n_colors + 3,), np.float32)

    def _observe(self, value: int) -> NDArray[np.float32]:
        row: Array = one_hots(self._n_colors + 3)[value]
        return row.copy()

    def _observe_many(self, cells: Array, values: Array, draws: Array) -> Array:
        return one_hots(self._n_colors + 3).take(values, axis=0)


class GridWorldTabularEnv(SingleGridWorld[int]):
    """`GridWorldEnv`'s world, fully observed: the state is the agent's `row * w + column`.

    It takes the same arguments. For dynamic programming, `tabular_model` gives the model as
    arrays, and `P` gives it as FrozenLake does.
    """

    def _set_up(self) -> None:
        self.action_space = spaces.Discrete(4)
        states: spaces.Space[Any] = spaces.Discrete(self.h * self.w)
        self.observation_space = states

    def _observe(self, value: int) -> int:
        return int(self._cell)

    def _observe_many(self, cells: Array, values: Array, draws: Array) -> Array:
        return cells.copy()

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """`P[state][action]` lists each `(probability, next_state, reward, terminated)`."""
        tables = (self._rules.next_cell, self._rules.reward, self._rules.terminated)
        moves, chances = (table.tolist() for table in slip_outcomes(self._slip))
        model: dict[int, Any] = {}
        for state, rows in enumerate(zip(*(table.tolist() for table in tables), strict=True)):
            outcomes = list(zip(*rows, strict=True))
            model[state] = {
                action: [(p, *outcomes[move]) for p, move in zip(chances, made, strict=True)]
                for action, made in enumerate(moves)
            }
        return model

    @property
    def initial_state_distrib(self) -> NDArray[np.float64]:
        """`(h * w,)`: how likely an episode is to start in each state."""
        return self._rules.grid_map.start_probabilities.reshape(-1)
