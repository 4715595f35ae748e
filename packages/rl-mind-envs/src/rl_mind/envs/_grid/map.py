"""The immutable map and rules that every GridWorld class shares. Each refers to the other."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._checks import checked_flag, checked_float, checked_seed, read_only
from rl_mind.envs._grid import checks
from rl_mind.envs._grid.geometry import Cell, distances_to
from rl_mind.envs._grid.rules import transition_tables
from rl_mind.envs._grid.text import format_map, parse_map

_maps_in_use: "WeakValueDictionary[bytes, GridMap]" = WeakValueDictionary()


class GridMap:
    """An immutable layout: floors, obstacles, a goal and where episodes start.

    Equal maps are one object, so any number of environments costs the memory of one map.

    Args:
        h: Rows of the inner grid. `h * w` is at most 4,000,000.
        w: Columns of the inner grid.
        obstacle_mask: `(h, w)`, true on obstacles.
        n_colors: How many kinds of floor there are, at most 1,024.
        pos_goal: The goal's inner `(row, column)`.
        pos_agent: The start: a cell, or `(h, w)` weights (ignored on obstacles and the goal).
        floors: `(h, w)` colours. By default they are drawn uniformly, from `seed`.
        seed: Seeds the floors' colours.

    Attributes:
        grid: `(h + 2, w + 2)` cell values with the wall around them: a floor's colour,
            `feature_wall`, `feature_obstacle` or `feature_goal`.
    """

    h: int
    w: int
    n_colors: int
    feature_wall: int
    feature_obstacle: int
    feature_goal: int
    pos_goal: Cell
    grid: NDArray[np.int16]
    _digest: str
    _start_cells: NDArray[np.int64]
    _start_weights: NDArray[np.float64]
    _rules_in_use: "WeakValueDictionary[tuple[bool, float, float], GridRules]"

    def __new__(
        cls,
        h: int = 10,
        w: int = 10,
        obstacle_mask: ArrayLike | None = None,
        n_colors: int = 1,
        pos_goal: ArrayLike = (0, 0),
        pos_agent: ArrayLike = (1, 1),
        *,
        floors: ArrayLike | None = None,
        seed: int | None = None,
    ) -> "GridMap":
        shape = checks.checked_shape(h, w)
        n_colors = checked_int("n_colors", n_colors, 1, checks.MAX_COLORS)
        blocked = np.zeros(shape, dtype=bool)
        if obstacle_mask is not None:
            blocked = checks.checked_codes("obstacle_mask", obstacle_mask, shape, 2).astype(bool)
        goal = checks.checked_cell("pos_goal", pos_goal, shape)
        if blocked[goal]:
            raise ValueError(f"pos_goal={goal} is on an obstacle: clear it in obstacle_mask")
        weights = checks.checked_starts("pos_agent", pos_agent, blocked, goal).reshape(-1)
        if floors is None:
            generator = np.random.default_rng(checked_seed("seed", seed))
            inner = generator.integers(0, n_colors, shape).astype(np.int16)
        else:
            inner = checks.checked_codes("floors", floors, shape, n_colors)
        inner[blocked], inner[goal] = n_colors + 1, n_colors + 2
        starts = np.flatnonzero(weights)
        return intern_map(np.pad(inner, 1, constant_values=n_colors), starts, weights[starts])

    @staticmethod
    def from_text(text: str) -> "GridMap":
        """Read a map: `#` is an obstacle, `.` or a digit a floor, `S` a start, `G` the goal."""
        return GridMap(**parse_map(text))

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> "GridMap":
        """Read a map from a UTF-8 text file, as `from_text` does."""
        try:
            return GridMap.from_text(Path(path).read_text(encoding="utf-8"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text ({error}): save it as UTF-8") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    def to_text(self) -> str:
        """Write the map so that `from_text` gives back this very map."""
        return format_map(self.grid[1:-1, 1:-1], self._start_cells, self._start_weights)

    def with_colors(self, n_colors: int, seed: int | None = None) -> "GridMap":
        """Return the same layout with its floors drawn afresh among `n_colors`."""
        starts = self._scatter(self._start_weights)
        return GridMap(
            self.h, self.w, self.obstacle_mask, n_colors, self.pos_goal, starts, seed=seed
        )

    def rules(
        self, see_obstacle: bool = True, step_reward: float = 0.0, goal_reward: float = 1.0
    ) -> "GridRules":
        """Return the rules on this map as look-up tables, shared by all who ask for the same."""
        key = (
            checked_flag("see_obstacle", see_obstacle),
            checked_float("step_reward", step_reward),
            checked_float("goal_reward", goal_reward),
        )
        rules = self._rules_in_use.get(key)
        if rules is None:
            tables = transition_tables(self.grid, self.n_colors, *key)
            rules = self._rules_in_use[key] = GridRules(self, *key, **tables)
        return rules

    @cached_property
    def obstacle_mask(self) -> NDArray[np.bool_]:
        """`(h, w)`, true on obstacles."""
        return read_only(self.grid[1:-1, 1:-1] == self.feature_obstacle)

    @cached_property
    def start_probabilities(self) -> NDArray[np.float64]:
        """`(h, w)`: how likely an episode is to start in each cell."""
        return read_only(self._scatter(self._start_weights / self._start_weights.sum()))

    @cached_property
    def distances(self) -> NDArray[np.int64]:
        """`(h, w)`: the fewest steps from each cell to the goal; -1 if there is no way there."""
        return read_only(distances_to(self.pos_goal, self.obstacle_mask))

    @cached_property
    def _start_cdf(self) -> NDArray[np.float64]:
        total = np.cumsum(self._start_weights)
        return read_only(total / total[-1])

    def _sample_start(self, uniform: float | NDArray[np.float64]) -> Any:
        """The start cell that a draw in [0, 1) picks, or one for each of an array of draws."""
        return self._start_cells[self._start_cdf.searchsorted(uniform, side="right")]

    def _scatter(self, per_start: NDArray[np.float64]) -> NDArray[np.float64]:
        array = np.zeros((self.h, self.w))
        array.put(self._start_cells, per_start)
        return array

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}: a GridMap never changes, make another")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name}: a GridMap never changes, make another")

    def __reduce__(self) -> tuple[Any, ...]:
        return intern_map, (self.grid, self._start_cells, self._start_weights)

    def __deepcopy__(self, memo: object) -> "GridMap":
        return self

    def __repr__(self) -> str:
        return (
            f"GridMap(h={self.h}, w={self.w}, n_colors={self.n_colors}, pos_goal={self.pos_goal}, "
            f"obstacles={self.obstacle_mask.sum()}, starts={len(self._start_cells)})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class GridRules:
    """What each action does in each cell of a map. Made by `GridMap.rules`.

    Every table is read-only and has shape `(h * w, 4)`: `table[row * w + column, action]`. The
    goal and the obstacles, from which no step is ever taken, lead to themselves, pay 0 and end.

    Attributes:
        next_cell: The index of the agent's cell after the step.
        seen_cell: The cell it sees, as an index into the flattened `grid`, wall included.
        seen_value: That cell's value in `grid`.
        reward: The step's reward.
        terminated: Whether the step ends the episode.
    """

    grid_map: GridMap
    see_obstacle: bool
    step_reward: float
    goal_reward: float
    next_cell: NDArray[np.int64]
    seen_cell: NDArray[np.int32]
    seen_value: NDArray[np.int16]
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]

    @cached_property
    def _flat(self) -> "tuple[memoryview[Any], ...]":
        """Views for a single environment: they yield Python numbers, faster than arrays do."""
        tables = (self.next_cell, self.seen_value, self.reward, self.terminated)
        return tuple(table.reshape(-1).data for table in tables)

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies share the tables, and pickles do not carry them.
        return self.grid_map.rules, (self.see_obstacle, self.step_reward, self.goal_reward)


def intern_map(
    grid: NDArray[np.int16], starts: NDArray[np.int64], weights: NDArray[np.float64]
) -> GridMap:
    """Return the one map with this grid and these starts; pickles name this function."""
    grid = np.ascontiguousarray(grid)
    digest = hashlib.sha256(repr(grid.shape).encode())
    for array in (grid, starts, weights):
        digest.update(array.data)
    n_colors = int(grid[0, 0])
    row, column = np.argwhere(grid == n_colors + 2)[0].tolist()
    grid_map = object.__new__(GridMap)
    vars(grid_map).update(
        h=grid.shape[0] - 2,
        w=grid.shape[1] - 2,
        n_colors=n_colors,
        feature_wall=n_colors,
        feature_obstacle=n_colors + 1,
        feature_goal=n_colors + 2,
        pos_goal=(row - 1, column - 1),
        grid=read_only(grid),
        _start_cells=read_only(starts),
        _start_weights=read_only(weights),
        _rules_in_use=WeakValueDictionary(),
        _digest=digest.hexdigest(),
    )
    return _maps_in_use.setdefault(digest.digest(), grid_map)
