"""The rules of GridWorld, written once, as look-up tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rl_mind.envs._map import GridMap

# The (row, column) shift of each action: up, right, down, left.
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))

ScalarT = TypeVar("ScalarT", bound=np.generic)


def frozen(array: NDArray[ScalarT]) -> NDArray[ScalarT]:
    """Return a read-only view of `array`, which nothing else may go on to change."""
    array.flags.writeable = False
    return array.view()


@dataclass(frozen=True, eq=False, repr=False)
class GridRules:
    """What each action does in each cell of a map. Made by `GridMap.rules`.

    Every table is read-only and has shape `(h * w, 4)`: `table[row * w + column, action]`. The
    goal and the obstacles, from which no step is ever taken, lead to themselves, pay 0 and end.

    Attributes:
        next_cell: The index of the agent's cell after the step.
        seen_cell: The cell it sees, as an index into the flattened walled `grid`.
        seen_value: That cell's value in `grid`.
        reward: The step's reward.
        terminated: Whether the step ends the episode.
    """

    grid_map: "GridMap"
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


def walled(cell: Any, w: int) -> Any:
    """Turn an inner cell index, or an array of them, into one into the flattened walled grid."""
    return cell + 2 * (cell // w) + w + 3


def compile_rules(
    grid_map: "GridMap", see_obstacle: bool, step_reward: float, goal_reward: float
) -> GridRules:
    """Work out every action in every cell."""
    w, values = grid_map.w, grid_map.grid.reshape(-1)
    cell = np.arange(grid_map.h * w, dtype=np.int64)[:, None]
    here = walled(cell, w).astype(np.int32)
    on_floor = values[here] < grid_map.n_colors
    ahead = here + np.array([row * (w + 2) + column for row, column in MOVES], dtype=np.int32)
    value_ahead = values[ahead]
    reaches_goal = on_floor & (value_ahead == grid_map.feature_goal)
    moves = reaches_goal | (on_floor & (value_ahead < grid_map.n_colors))
    seen_cell = np.where(on_floor if see_obstacle else moves, ahead, here)
    return GridRules(
        grid_map,
        see_obstacle,
        step_reward,
        goal_reward,
        next_cell=frozen(cell + moves * np.array([row * w + column for row, column in MOVES])),
        seen_cell=frozen(seen_cell),
        seen_value=frozen(values[seen_cell]),
        reward=frozen(np.where(reaches_goal, goal_reward, np.where(on_floor, step_reward, 0.0))),
        terminated=frozen(reaches_goal | ~on_floor),
    )
