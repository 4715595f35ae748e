"""What the single and the NumPy GridWorlds share: positions and ground truth."""

from functools import cache
from typing import Any, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from rl_mind.envs._arrays import read_only
from rl_mind.envs._checks import checked_float
from rl_mind.envs._grid.geometry import padded_index
from rl_mind.envs._grid.ground_truth import optimal_values
from rl_mind.envs._grid.settings import GridWorldSettings

ObsT = TypeVar("ObsT")


@cache
def one_hots(n_values: int) -> NDArray[np.float32]:
    """Return the shared `(n_values, n_values)` table of observations."""
    return read_only(np.eye(n_values, dtype=np.float32))


class GridWorldBase(GridWorldSettings[ObsT]):
    """Agents on a map; subclasses move them."""

    # Each agent's cell and its last `4 * cell + action`: ints, or `(n_envs,)` arrays.
    _cell: Any = None  # None before the first reset.
    _move: Any = None  # None before an episode's first step.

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

        That is what an agent that knows its position can get. It is NaN on obstacles.
        """
        gamma = checked_float("gamma", gamma, (0, 1))
        return optimal_values(self._rules, self.max_steps, gamma)

    def optimal_return(self, gamma: float = 1.0) -> float:
        """Return the mean of `optimal_values` over the starts: no agent does better on average."""
        probabilities = self._rules.grid_map.start_probabilities
        return float(np.nansum(self.optimal_values(gamma) * probabilities))

    def _agents(self) -> NDArray[np.int64]:
        if self._cell is None:
            return np.empty((0, 2, 2), np.int64)
        return np.stack([self.agent_pos, self.see_pos], axis=-2).reshape(-1, 2, 2)
