"""What the single and the NumPy GridWorlds share: the constructor, positions and ground truth."""

from abc import abstractmethod
from functools import cache
from operator import attrgetter
from typing import Any, Final, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._checks import checked_float, checked_seed, read_only, warn
from rl_mind.envs._grid.checks import MAX_COLORS
from rl_mind.envs._grid.drawn_env import DrawnEnv
from rl_mind.envs._grid.geometry import Cell, padded_index
from rl_mind.envs._grid.ground_truth import optimal_values, slippery_values
from rl_mind.envs._grid.map import GridMap, GridRules

ObsT = TypeVar("ObsT")

DEFAULT_START = (1, 1)


@cache
def one_hots(n_values: int) -> NDArray[np.float32]:
    """Return the shared `(n_values, n_values)` table of observations."""
    return read_only(np.eye(n_values, dtype=np.float32))


def _setting(path: str) -> Any:
    return property(attrgetter(path))


class GridWorldBase(DrawnEnv[ObsT]):
    """Agents on the map that `GridWorldEnv`'s arguments describe; subclasses move them."""

    # Each agent's cell and its last `4 * cell + action`: ints, or `(n_envs,)` arrays.
    _cell: Any = None  # None before the first reset.
    _move: Any = None  # None before an episode's first step.
    _slip = 0.0  # For older pickles.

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
        super().__init__(render_mode)
        self._slip = checked_float("slip", slip, (0, 1))
        self.seed = checked_seed("seed", seed)
        self.map_seed = checked_seed("map_seed", map_seed)
        n_colors = checked_int("n_colors", n_colors, 1, MAX_COLORS)
        if start_pos is not None:
            if pos_agent is not DEFAULT_START:
                raise ValueError("pos_agent and start_pos are one setting: give only one of them")
            pos_agent = start_pos
        if grid_map is None:
            layout = GridMap(h, w, obstacle_mask, 1, pos_goal, pos_agent, seed=0)
        else:
            layout = _as_map(grid_map)
            competing = {
                "h": h not in (10, layout.h),
                "w": w not in (10, layout.w),
                "obstacle_mask": obstacle_mask is not None,
                "n_colors": n_colors != 1 and layout.n_colors not in (1, n_colors),
                "pos_goal": not np.array_equal(pos_goal, (0, 0)),
                "pos_agent": pos_agent is not DEFAULT_START,
            }
            if names := ", ".join(name for name, given in competing.items() if given):
                raise ValueError(f"grid_map already fixes {names}: give one or the other")
        self._n_colors = max(n_colors, layout.n_colors)
        self._start_is_cell = len(layout._start_cells) == 1 and np.ndim(pos_agent) == 1
        self._max_steps_given = max_steps is not None
        self.max_steps = checked_int(
            "max_steps", layout.h * layout.w if max_steps is None else max_steps, 1
        )

        floor_seed = self.map_seed if self.seed is None else self.seed
        if layout.n_colors != self._n_colors and floor_seed is not None:
            layout = layout.with_colors(self._n_colors, floor_seed)
        _warn_if_cut_off(layout)
        self._rules = layout.rules(see_obstacle, step_reward, goal_reward)
        self._set_up()

    @abstractmethod
    def _set_up(self) -> None:
        """Make the spaces, now that the settings are known."""

    @property
    def _floors_pending(self) -> bool:
        return self._rules.grid_map.n_colors != self._n_colors

    def _color_floors(self, seed: int | None) -> None:
        """Colour the floors, unless that is done: the map is made once."""
        if self._floors_pending:
            grid_map = self._rules.grid_map.with_colors(self._n_colors, seed)
            self._rules = grid_map.rules(self.see_obstacle, self.step_reward, self.goal_reward)

    @property
    def rules(self) -> GridRules:
        """The look-up tables that this environment steps through."""
        if self._floors_pending:
            warn(
                "the map is needed before any seed was given, so its floors are drawn from fresh "
                "entropy: pass seed= or map_seed=, or call reset(seed=...) first"
            )
            self._color_floors(None)
        return self._rules

    @property
    def grid_map(self) -> GridMap:
        """The map."""
        return self.rules.grid_map

    @property
    def grid(self) -> NDArray[np.int16]:
        """`(h + 2, w + 2)` cell values, with the wall around them."""
        return self.grid_map.grid

    @property
    def agent_pos(self) -> NDArray[np.int64]:
        """The agent's `(row, column)` in `grid`, so inner coordinates plus 1; a row per agent."""
        self._require_reset("agent_pos")
        return self._position(padded_index(self._cell, self.w))

    @property
    def see_pos(self) -> NDArray[np.int64]:
        """The `(row, column)` in `grid` of the cell observed; a row per agent."""
        self._require_reset("see_pos")
        if self._move is None:
            return self.agent_pos
        return self._position(self._rules.seen_cell.take(self._move))

    def _position(self, padded_cell: int | NDArray[np.integer[Any]]) -> NDArray[np.int64]:
        return read_only(np.stack(divmod(padded_cell, self.w + 2), axis=-1).astype(np.int64))

    def _require_reset(self, what: str) -> None:
        if self._cell is None:
            raise ResetNeeded(f"{what} needs an episode: call reset() first")

    def optimal_values(self, gamma: float = 1.0) -> NDArray[np.float64]:
        """Return `(h, w)`: the best return, within `max_steps`, of an episode from each cell.

        That is what an agent that knows its position can get. It is NaN on obstacles. With `slip`,
        it is an expected return, for an agent that also knows how many steps are left.
        """
        gamma = checked_float("gamma", gamma, (0, 1))
        if self._slip:
            return slippery_values(self._rules, self.max_steps, gamma, self._slip)
        return optimal_values(self._rules, self.max_steps, gamma)

    def optimal_return(self, gamma: float = 1.0) -> float:
        """Return the mean of `optimal_values` over the starts: no agent does better on average."""
        probabilities = self._rules.grid_map.start_probabilities
        return float(np.nansum(self.optimal_values(gamma) * probabilities))

    def _agents(self) -> NDArray[np.int64]:
        if self._cell is None:
            return np.empty((0, 2, 2), np.int64)
        return np.stack([self.agent_pos, self.see_pos], axis=-2).reshape(-1, 2, 2)

    # The settings are read-only: they are compiled into tables that other environments share.
    h: Final[int] = _setting("_rules.grid_map.h")
    """Rows of the inner grid."""
    w: Final[int] = _setting("_rules.grid_map.w")
    """Columns of the inner grid."""
    n_colors: Final[int] = _setting("_n_colors")
    """How many kinds of floor there are."""
    obstacle_mask: Final[NDArray[np.bool_]] = _setting("_rules.grid_map.obstacle_mask")
    """`(h, w)`, true on obstacles."""
    pos_goal: Final[Cell] = _setting("_rules.grid_map.pos_goal")
    """The goal's inner `(row, column)`."""
    see_obstacle: Final[bool] = _setting("_rules.see_obstacle")
    """Whether a blocked move shows what blocked it."""
    step_reward: Final[float] = _setting("_rules.step_reward")
    """The reward of a step that does not reach the goal."""
    goal_reward: Final[float] = _setting("_rules.goal_reward")
    """The reward of the step that reaches the goal."""
    slip: Final[float] = _setting("_slip")
    """The chance that a move goes sideways."""

    @property
    def feature_wall(self) -> int:
        """A wall's value in `grid`."""
        return self._n_colors

    @property
    def feature_obstacle(self) -> int:
        """An obstacle's value in `grid`."""
        return self._n_colors + 1

    @property
    def feature_goal(self) -> int:
        """The goal's value in `grid`."""
        return self._n_colors + 2

    @property
    def start_pos(self) -> Cell | NDArray[np.float64]:
        """The start's inner `(row, column)`, or the `(h, w)` probabilities of starting."""
        layout = self._rules.grid_map
        if self._start_is_cell:
            return divmod(int(layout._start_cells[0]), self.w)
        return layout.start_probabilities


def _as_map(grid_map: object) -> GridMap:
    if isinstance(grid_map, GridMap):
        return grid_map
    if isinstance(grid_map, str):
        return GridMap.from_text(grid_map)
    raise ValueError(
        f"grid_map must be a GridMap or a map's text, got {grid_map!r:.80}; "
        "read a file with GridMap.from_file"
    )


def _warn_if_cut_off(layout: GridMap) -> None:
    if layout.obstacle_mask.any():
        stuck = layout._start_cells[layout.distances.take(layout._start_cells) < 0]
        if len(stuck):
            warn(
                f"the goal {layout.pos_goal} is unreachable from {len(stuck)} of "
                f"{len(layout._start_cells)} start(s), such as {divmod(int(stuck[0]), layout.w)}: "
                "obstacles cut it off; random_obstacles() draws masks that never do"
            )
