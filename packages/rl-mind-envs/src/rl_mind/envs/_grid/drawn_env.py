"""The pictures that every GridWorld class offers: `render` and `render_map`."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import ArrayLike, NDArray

from rl_mind.envs._checks import warn
from rl_mind.envs._grid.drawing.figure import draw_figure
from rl_mind.envs._grid.drawing.picture import Tiles, draw_frames, plain_sprites
from rl_mind.envs._grid.drawing.screen import Screen
from rl_mind.envs._grid.map import GridMap
from rl_mind.envs._time_limit import TimeLimitAwareEnv

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ObsT = TypeVar("ObsT")


class DrawnEnv(TimeLimitAwareEnv[ObsT], ABC):
    """An environment that draws its agents on its map."""

    metadata = {"render_modes": ["rgb_array", "human"], "render_fps": 8}  # noqa: RUF012

    def __init__(self, render_mode: str | None) -> None:
        if render_mode not in (None, "rgb_array", "human"):
            raise ValueError(
                f'render_mode must be "rgb_array", "human" or None, got {render_mode!r}'
            )
        self.render_mode = render_mode
        self._screen = Screen()

    @property
    @abstractmethod
    def grid_map(self) -> GridMap:
        """The map."""

    @abstractmethod
    def _agents(self) -> NDArray[np.int64]:
        """`(n, 2, 2)`: each agent's `agent_pos` and `see_pos`. There is none before a reset."""

    def _tiles(self, size: int) -> Tiles:
        return Tiles(plain_sprites(self.grid_map.n_colors, size), self.grid_map.grid)

    def render(self) -> Any:
        """Return a uint8 `(H, W, 3)` frame in `rgb_array` mode; show it in `human` mode."""
        if self.render_mode is None:
            warn('render() draws nothing: make the environment with render_mode="rgb_array"')
            return None
        if not len(agents := self._agents()):
            raise ResetNeeded("render() needs an episode: call reset() first")
        frame = draw_frames(self.grid_map, self._tiles, agents)
        if self.render_mode == "rgb_array":
            return frame
        self._screen.show(frame, self.metadata["render_fps"])
        return None

    def render_map(
        self,
        *,
        values: ArrayLike | None = None,
        policy: ArrayLike | None = None,
        trajectory: ArrayLike | None = None,
        title: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw the map, the agents and a legend in a new Matplotlib figure, and return it.

        Args:
            values: A number per cell, `(h, w)` or `(h * w,)`, or a Q-table with a last axis of 4.
            policy: An action per cell, or probabilities with a last axis of 4, drawn as arrows.
            trajectory: `(T,)` cell indices or `(T, 2)` inner positions (`agent_pos - 1`).
            title: Written above the map.
            ax: Draw in these axes, not in a new figure.
        """
        agents = self._agents()[:, 0]
        return draw_figure(
            self.grid_map, self._tiles, agents, values, policy, trajectory, title, ax
        )

    def close(self) -> None:
        """Close the window, if one is open."""
        self._screen.close()
