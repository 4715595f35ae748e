"""What the single and the NumPy GridWorlds share: positions, ground truth and pictures."""

from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from rl_mind.envs._arrays import read_only
from rl_mind.envs._checks import checked_float
from rl_mind.envs._drawing.figure import draw_figure
from rl_mind.envs._drawing.picture import Frame, Tiles, draw_frames, plain_tiles
from rl_mind.envs._grid.geometry import padded_index
from rl_mind.envs._grid.ground_truth import optimal_values
from rl_mind.envs._grid.settings import GridWorldSettings

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ObsT = TypeVar("ObsT")


@cache
def one_hots(n_values: int) -> NDArray[np.float32]:
    """Return the shared `(n_values, n_values)` table of observations."""
    return read_only(np.eye(n_values, dtype=np.float32))


class GridWorldBase(GridWorldSettings[ObsT]):
    """Agents on a map; subclasses move them."""

    # Each agent's cell and its last `4 * cell + action`: ints, or arrays with an entry per copy.
    _cell: Any = None  # None before the first reset.
    _move: Any = None  # None before an episode's first step.

    @property
    def agent_pos(self) -> NDArray[np.int64]:
        """The agent's `(row, column)` in `grid`, so inner coordinates plus 1; a row per copy."""
        self._require_reset("agent_pos")
        return self._position(padded_index(self._cell, self.w))

    @property
    def see_pos(self) -> NDArray[np.int64]:
        """The `(row, column)` in `grid` of the cell observed; a row per copy."""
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

    def render_map(
        self,
        *,
        values: ArrayLike | None = None,
        policy: ArrayLike | None = None,
        trajectory: ArrayLike | None = None,
        title: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the map, the agent and a legend in a new Matplotlib figure, and return it.

        Args:
            values: A number per cell, `(h, w)` or `(h * w,)`, or a Q-table with a last axis of 4.
            policy: An action per cell, or probabilities with a last axis of 4, drawn as arrows.
            trajectory: `(T,)` cell indices or `(T, 2)` inner positions (`agent_pos - 1`).
            title: Written above the map.
            ax: Draw in these axes, not in a new figure.
        """
        agents = np.empty((0, 2), np.int64) if self._cell is None else self.agent_pos.reshape(-1, 2)
        return draw_figure(
            self.grid_map, self._tiles, agents, values, policy, trajectory, title, ax
        )

    def _tiles(self, size: int) -> Tiles:
        return plain_tiles(self.grid_map, size)

    def _frame(self) -> Frame:
        self._require_reset("render()")
        agents, seen = self.agent_pos.reshape(-1, 2), self.see_pos.reshape(-1, 2)
        return draw_frames(self.grid_map, self._tiles, agents, seen)
