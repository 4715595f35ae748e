"""The rules of GridWorld, written once, as look-up tables."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.envs._checks import read_only
from rl_mind.envs._grid.geometry import MOVES, padded_index


def slipped(actions: Any, draws: Any, slip: float) -> Any:
    """The moves made: for a share `slip` of uniform draws, a quarter turn to either side."""
    return (actions + (draws < slip) - 2 * (draws < slip / 2)) % 4


def slip_outcomes(slip: float) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The `(4, K)` moves that `slipped` can make of each action, and their `(K,)` chances."""
    turns, chances = np.array([0, -1, 1]), np.array([1 - slip, slip / 2, slip / 2])
    return (np.arange(4)[:, None] + turns[chances > 0]) % 4, chances[chances > 0]


def transition_tables(
    grid: NDArray[np.int16],
    n_colors: int,
    see_obstacle: bool,
    step_reward: float,
    goal_reward: float,
) -> dict[str, Any]:
    """Return the `(h * w, 4)` tables of `GridRules`, by name, for an `(h + 2, w + 2)` grid."""
    h, w = grid.shape[0] - 2, grid.shape[1] - 2
    values, goal_value = grid.reshape(-1), n_colors + 2
    cell = np.arange(h * w, dtype=np.int64)[:, None]
    here = padded_index(cell, w).astype(np.int32)
    on_floor = values[here] < n_colors
    ahead = here + np.array([row * (w + 2) + column for row, column in MOVES], dtype=np.int32)
    value_ahead = values[ahead]
    reaches_goal = on_floor & (value_ahead == goal_value)
    moves = reaches_goal | (on_floor & (value_ahead < n_colors))
    seen_cell = np.where(on_floor if see_obstacle else moves, ahead, here)
    tables = {
        "next_cell": cell + moves * np.array([row * w + column for row, column in MOVES]),
        "seen_cell": seen_cell,
        "seen_value": values[seen_cell],
        "reward": np.where(reaches_goal, goal_reward, np.where(on_floor, step_reward, 0.0)),
        "terminated": reaches_goal | ~on_floor,
    }
    return {name: read_only(table) for name, table in tables.items()}
