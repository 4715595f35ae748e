"""Cells, moves and shortest paths.

A cell's index is `row * w + column`. A map's `grid` is padded with a wall on each side, so a cell
has another index in it.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]
IndexT = TypeVar("IndexT", int, NDArray[np.int64])

# The (row, column) shift of each action: up, right, down, left.
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


def padded_index(cell: IndexT, w: int) -> IndexT:
    """Turn a cell's index, or an array of them, into its index in the flattened `grid`."""
    return cell + 2 * (cell // w) + w + 3


def distances_to(goal: Cell, blocked: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Return `(h, w)` steps to `goal`, -1 where it cannot be reached."""
    h, w = blocked.shape
    # Plain Python costs the same on any map; a NumPy wavefront crawls along a long corridor.
    unvisited = np.pad(~blocked, 1).reshape(-1).tolist()
    distances = np.full((h + 2, w + 2), -1, dtype=np.int64)
    write = distances.reshape(-1).data
    front, steps, stride = [padded_index(goal[0] * w + goal[1], w)], 0, w + 2
    unvisited[front[0]] = False
    while front:
        reached, front = front, []
        for cell in reached:
            write[cell] = steps
            for neighbour in (cell - stride, cell + 1, cell + stride, cell - 1):
                if unvisited[neighbour]:
                    unvisited[neighbour] = False
                    front.append(neighbour)
        steps += 1
    return distances[1:-1, 1:-1].copy()
