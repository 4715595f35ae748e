"""Random obstacles that never cut the goal off."""

from collections import deque
from heapq import heappop, heappush

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl_mind.envs._checks import checked_float, checked_seed
from rl_mind.envs._grid.checks import checked_cell, checked_shape, checked_starts
from rl_mind.envs._grid.geometry import padded_index


def random_obstacles(
    h: int,
    w: int,
    ratio: float,
    *,
    pos_goal: ArrayLike = (0, 0),
    pos_agent: ArrayLike = (1, 1),
    seed: int | None = None,
) -> NDArray[np.bool_]:
    """Draw an `obstacle_mask` in which every free cell has a way to the goal.

    Args:
        h: Rows of the grid.
        w: Columns of the grid.
        ratio: The share of cells to block: there are exactly `round(ratio * h * w)` obstacles.
        pos_goal: The goal, which stays free.
        pos_agent: The start cell, which stays free, or `(h, w)` weights. All weighted cells stay
            free if the ratio leaves room for them, and otherwise at least one.
        seed: The same seed gives the same mask.

    Returns:
        `(h, w)`, true on obstacles.
    """
    h, w = checked_shape(h, w)
    n_free = h * w - round(checked_float("ratio", ratio, (0, 1)) * h * w)
    goal = checked_cell("pos_goal", pos_goal, (h, w))
    weights = checked_starts("pos_agent", pos_agent, np.zeros((h, w), dtype=bool), goal)
    generator = np.random.default_rng(checked_seed("seed", seed))

    root = padded_index(goal[0] * w + goal[1], w)
    order, winding = _flood(generator.permutation(h * w).reshape(h, w), root, n_free)
    rows, columns = np.indices((h + 2, w + 2)) - 1 - np.reshape(goal, (2, 1, 1))
    toward_goal = np.where(abs(rows) > abs(columns), np.sign(rows) * (w + 2), np.sign(columns))
    direct = np.arange(toward_goal.size) - toward_goal.reshape(-1)
    starts = padded_index(np.flatnonzero(weights), w)
    nearest = starts[[(abs(rows) + abs(columns)).take(starts).argmin()]]
    for kept in (starts, nearest) if len(starts) < n_free else (nearest,):
        for parents in (winding, direct):
            free = _paths(kept, parents)
            if (spare := n_free - int(free.sum())) >= 0:
                # A cell is flooded after its parent, so what stays free stays connected.
                free[order[~free[order]][:spare]] = True
                return ~free.reshape(h + 2, w + 2)[1:-1, 1:-1]
    raise ValueError(
        f"ratio={ratio} leaves {n_free} free cells, but the way from the start to the goal needs "
        f"{free.sum()}: lower it to {(h * w - free.sum()) * 1000 // (h * w) / 1000} or less"
    )


def _flood(
    ranks: NDArray[np.int64], root: int, n_free: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Flood from `root`, entering a cell ranked `n_free` or more only when no other is left.

    Returns the cells in the order entered and the cell each was entered from, as padded indices.
    """
    stride = ranks.shape[1] + 2
    rank = np.pad(ranks, 1).reshape(-1).data
    unseen = np.pad(np.ones(ranks.shape, dtype=bool), 1).reshape(-1).tolist()
    unseen[root] = False
    parents = np.full(len(unseen), root, dtype=np.int64)
    parent, order, low = parents.data, [], deque([root])
    high: list[int] = []
    while low or high:
        cell = low.popleft() if low else heappop(high) % len(unseen)
        order.append(cell)
        for neighbour in (cell - stride, cell + 1, cell + stride, cell - 1):
            if unseen[neighbour]:
                unseen[neighbour] = False
                parent[neighbour] = cell
                if rank[neighbour] < n_free:
                    low.append(neighbour)
                else:
                    heappush(high, rank[neighbour] * len(unseen) + neighbour)
    return np.array(order), parents


def _paths(starts: NDArray[np.int64], parents: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Mark the cells from each start to the root, which is its own parent."""
    marked = np.zeros(len(parents), dtype=bool)
    for cell in starts.tolist():
        while not marked[cell]:
            marked[cell] = True
            cell = parents[cell]
    return marked
