"""Checks of the shapes, cells, actions and limits that the GridWorld classes are given."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._checks import number_array
from rl_mind.envs._grid.geometry import Cell

MAX_CELLS = 4_000_000
MAX_COLORS = 1024


def checked_shape(h: object, w: object) -> Cell:
    """Return `(h, w)`, refusing a grid too large to build before anything is allocated."""
    rows, columns = checked_int("h", h, 1), checked_int("w", w, 1)
    if not 2 <= rows * columns <= MAX_CELLS:
        raise ValueError(
            f"h × w must be from 2 (a start and a goal) to {MAX_CELLS:,} cells, "
            f"got {rows} × {columns}"
        )
    return rows, columns


def checked_cell(name: str, value: object, shape: Cell) -> Cell:
    """Return `value` as a `(row, column)` inside the grid."""
    cell = number_array(name, value)
    if cell.shape != (2,) or (cell != np.floor(cell)).any():
        raise ValueError(f"{name} must be a (row, column) pair of integers, got {value!r:.80}")
    if (cell < 0).any() or (cell >= shape).any():
        raise ValueError(
            f"{name}={tuple(cell.tolist())} is outside the {shape[0]} × {shape[1]} grid: "
            f"rows run from 0 to {shape[0] - 1} and columns from 0 to {shape[1] - 1}"
        )
    return int(cell[0]), int(cell[1])


def checked_per_cell(name: str, value: object, shape: Cell) -> NDArray[Any]:
    """Return `value` as an `(h, w)` array of numbers."""
    array = number_array(name, value)
    if array.shape != shape:
        hint = ": it looks transposed, pass its `.T`" if array.shape == shape[::-1] else ""
        raise ValueError(f"{name} must have shape (h, w) = {shape}, got {array.shape}{hint}")
    return array


def checked_codes(name: str, value: object, shape: Cell, count: int) -> NDArray[np.int16]:
    """Return `value` as `(h, w)` integers from 0 to `count - 1`."""
    array = checked_per_cell(name, value, shape)
    invalid = ~((array >= 0) & (array < count))
    if array.dtype.kind == "f":
        invalid |= array != np.floor(array)
    if invalid.any():
        where = tuple(np.argwhere(invalid)[0].tolist())
        raise ValueError(
            f"{name} must hold integers from 0 to {count - 1}, got {array[where]} at {where}"
        )
    return array.astype(np.int16)


def checked_starts(
    name: str, value: object, blocked: NDArray[np.bool_], goal: Cell
) -> NDArray[np.float64]:
    """Turn a cell or an array into `(h, w)` weights: zero on obstacles and the goal, at most 1."""
    shape = (blocked.shape[0], blocked.shape[1])
    if number_array(name, value).ndim < 2:
        start = checked_cell(name, value, shape)
        if start == goal or blocked[start]:
            place = "the goal" if start == goal else "an obstacle"
            raise ValueError(f"{name}={start} is on {place}: start on a floor cell")
        weights = np.zeros(shape)
        weights[start] = 1.0
        return weights
    weights = checked_per_cell(name, value, shape).astype(np.float64)
    invalid = ~np.isfinite(weights) | (weights < 0)
    if invalid.any():
        where = tuple(np.argwhere(invalid)[0].tolist())
        raise ValueError(f"{name} weights must be finite and >= 0, got {weights[where]} at {where}")
    weights[blocked] = weights[goal] = 0.0
    if not weights.any():
        raise ValueError(
            f"{name} weights are all zero outside the obstacles and the goal: "
            "give a floor cell a positive weight"
        )
    weights /= weights.max()
    return weights


def checked_actions(actions: ArrayLike, n_envs: int | None) -> NDArray[np.int64]:
    """Return `(n_envs,)` actions, or a single one, as int64. Whole floats are accepted."""
    array = np.asarray(actions)
    if array.dtype == np.int64 and array.shape == (n_envs,) and array.view(np.uint64).max() < 4:
        return array
    if array.dtype.kind not in "biuf":
        raise _bad_action(actions)
    if array.size == 1 and (array.ndim == 0 or n_envs is None):
        array = array.reshape(())
    elif array.shape in ((n_envs,), (n_envs, 1)):
        array = array.reshape(-1)
    else:
        expected = "a single action" if n_envs is None else f"{n_envs} actions, or one for all"
        raise ValueError(f"step expects {expected}, got an array of shape {array.shape}")
    valid = (array >= 0) & (array <= 3)
    if array.dtype.kind == "f":
        valid &= array == np.floor(array)
    if not valid.all():
        raise _bad_action(array[~valid][0].item())
    return array.astype(np.int64)


def batch_action_space(n_envs: int) -> spaces.MultiDiscrete:
    """An action per environment, with a single one's `n`, from which agents size networks."""
    space = spaces.MultiDiscrete(np.full(n_envs, 4))
    vars(space)["n"] = 4
    return space


def _bad_action(action: object) -> ValueError:
    return ValueError(f"action must be 0 (up), 1 (right), 2 (down) or 3 (left), got {action!r:.80}")
