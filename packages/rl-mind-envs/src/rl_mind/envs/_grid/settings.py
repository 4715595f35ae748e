"""GridWorld's constructor: from its arguments to a map, rules and read-only attributes."""

from abc import abstractmethod
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._integers import checked_int
from rl_mind.envs._checks import checked_seed, warn
from rl_mind.envs._grid.checks import MAX_COLORS
from rl_mind.envs._grid.drawn_env import DrawnEnv
from rl_mind.envs._grid.geometry import Cell
from rl_mind.envs._grid.map import GridMap, GridRules

ObsT = TypeVar("ObsT")

DEFAULT_START = (1, 1)


class GridWorldSettings(DrawnEnv[ObsT]):
    """The arguments of `GridWorldEnv`, checked and compiled."""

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
    ) -> None:
        super().__init__(render_mode)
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
            layout = _given_map(grid_map, n_colors, h, w, obstacle_mask, pos_goal, pos_agent)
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

    # The settings are read-only: they are compiled into tables that other environments share.

    @property
    def h(self) -> int:
        """Rows of the inner grid."""
        return self._rules.grid_map.h

    @property
    def w(self) -> int:
        """Columns of the inner grid."""
        return self._rules.grid_map.w

    @property
    def n_colors(self) -> int:
        """How many kinds of floor there are."""
        return self._n_colors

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
    def obstacle_mask(self) -> NDArray[np.bool_]:
        """`(h, w)`, true on obstacles."""
        return self._rules.grid_map.obstacle_mask

    @property
    def pos_goal(self) -> Cell:
        """The goal's inner `(row, column)`."""
        return self._rules.grid_map.pos_goal

    @property
    def start_pos(self) -> Cell | NDArray[np.float64]:
        """The start's inner `(row, column)`, or the `(h, w)` probabilities of starting."""
        layout = self._rules.grid_map
        if self._start_is_cell:
            return divmod(int(layout._start_cells[0]), self.w)
        return layout.start_probabilities

    @property
    def see_obstacle(self) -> bool:
        """Whether a blocked move shows what blocked it."""
        return self._rules.see_obstacle

    @property
    def step_reward(self) -> float:
        """The reward of a step that does not reach the goal."""
        return self._rules.step_reward

    @property
    def goal_reward(self) -> float:
        """The reward of the step that reaches the goal."""
        return self._rules.goal_reward


def _given_map(
    grid_map: object,
    n_colors: int,
    h: int,
    w: int,
    obstacle_mask: object,
    pos_goal: ArrayLike,
    pos_agent: object,
) -> GridMap:
    """Return `grid_map` as a map, unless other arguments compete with it."""
    if isinstance(grid_map, str):
        grid_map = GridMap.from_text(grid_map)
    if not isinstance(grid_map, GridMap):
        raise ValueError(
            f"grid_map must be a GridMap or a map's text, got {grid_map!r:.80}; "
            "read a file with GridMap.from_file"
        )
    competing = {
        "h": h not in (10, grid_map.h),
        "w": w not in (10, grid_map.w),
        "obstacle_mask": obstacle_mask is not None,
        "n_colors": n_colors != 1 and grid_map.n_colors not in (1, n_colors),
        "pos_goal": not np.array_equal(pos_goal, (0, 0)),
        "pos_agent": pos_agent is not DEFAULT_START,
    }
    if names := [name for name, given in competing.items() if given]:
        raise ValueError(f"grid_map already fixes {', '.join(names)}: give one or the other")
    return grid_map


def _warn_if_cut_off(layout: GridMap) -> None:
    if layout.obstacle_mask.any():
        stuck = layout._start_cells[layout.distances.take(layout._start_cells) < 0]
        if len(stuck):
            warn(
                f"the goal {layout.pos_goal} is unreachable from {len(stuck)} of "
                f"{len(layout._start_cells)} start(s), such as {divmod(int(stuck[0]), layout.w)}: "
                "obstacles cut it off; random_obstacles() draws masks that never do"
            )
