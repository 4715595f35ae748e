"""A sum tree that handles a whole batch per call."""

import numpy as np
from numpy.typing import NDArray

from rl_mind.core._resources import check_memory


class SumTree:
    """Non-negative weights, with updates and proportional look-ups in O(log size).

    Node `i` holds the sum of nodes `2i` and `2i + 1`, and the leaves are the weights.
    """

    def __init__(self, size: int) -> None:
        self._depth = (size - 1).bit_length()
        self._first_leaf = 1 << self._depth
        check_memory(
            16 * self._first_leaf, f"The priorities of {size:,} rows", "Lower the capacity."
        )
        self._nodes = np.zeros(2 * self._first_leaf)

    @property
    def total(self) -> float:
        return float(self._nodes[1])

    @property
    def weights(self) -> NDArray[np.float64]:
        """A view of the leaves, to read."""
        return self._nodes[self._first_leaf :]

    def set(self, index: NDArray[np.int64], weights: NDArray[np.float64] | float) -> None:
        """Set the weights at `index` `[N]`."""
        node = index + self._first_leaf
        self._nodes[node] = weights
        left, right = self._nodes[0::2], self._nodes[1::2]
        for _ in range(self._depth):
            node >>= 1
            # Summing afresh, rather than adding differences, lets no rounding error build up.
            self._nodes[node] = left[node] + right[node]

    def find(self, mass: NDArray[np.float64]) -> NDArray[np.int64]:
        """For each `mass` `[N]` in `[0, total)`, the index where the running sum passes it."""
        node = np.ones(len(mass), dtype=np.int64)
        for _ in range(self._depth):
            node <<= 1
            left = self._nodes[node]
            # Rounding must never lead into an empty branch.
            go_right = (mass >= left) & (self._nodes[node + 1] > 0)
            mass = mass - left * go_right
            node += go_right
        return node - self._first_leaf
