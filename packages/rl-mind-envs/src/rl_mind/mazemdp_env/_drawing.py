"""What is drawn over a maze, and the picture of it."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

# (right, down) for north, south, east and west.
_MOVES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0)])
_ARROW: dict[str, Any] = {"units": "xy", "angles": "xy", "scale": 4, "width": 0.04}
_ARROW |= {"headlength": 3, "headaxislength": 3}


class Recorder(Protocol):
    """A video recorder that asks the environment for its frames."""

    enabled: bool

    def capture_frame(self) -> None:
        """Add the environment's `render()` to the video."""


@dataclass(frozen=True)
class Drawing:
    """A title, and optionally values and a policy (`[S]` or `[S, 4]`) and the agent's state."""

    title: str
    v: NDArray[Any] | None = None
    policy: NDArray[Any] | None = None
    agent: int | None = None


def state_table(name: str, table: ArrayLike | None, n_states: int) -> NDArray[Any] | None:
    """A copy of `table`, checked to have a row per state."""
    if table is None:
        return None
    array = np.asarray(table).copy()
    if array.shape not in ((n_states,), (n_states, 4)):
        raise ValueError(
            f"{name} must have shape ({n_states},) or ({n_states}, 4), got {array.shape}"
        )
    return array


def picture(maze: Any, drawing: Drawing) -> NDArray[np.uint8]:
    """The `[100 * height, 100 * width, 3]` picture; `mazemdp`'s own has arrows off their cells."""
    from matplotlib import colormaps
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.colors import Normalize, to_rgba
    from matplotlib.figure import Figure
    from matplotlib.patches import Circle

    rows, columns = np.array(maze.state_height), np.array(maze.state_width)
    figure = Figure(figsize=(maze.width, maze.height), dpi=100)
    figure.suptitle(drawing.title, y=1 - 0.08 / maze.height)
    axes = figure.add_axes((0.02, 0.02, 0.96, 0.98 - 0.35 / maze.height), aspect="equal")
    axes.set(xticks=[], yticks=[], ylim=(maze.height - 0.5, -0.5))

    colours = np.tile(to_rgba("0.2"), (maze.height, maze.width, 1))
    colours[rows, columns] = to_rgba("white")
    if drawing.v is not None:
        values = drawing.v.reshape(len(rows), -1).max(axis=1).astype(float)
        shades = Normalize()(np.ma.masked_invalid(values))
        colours[rows, columns] = colormaps["Blues"](0.55 * shades)
        for row, column, value in zip(rows, columns, values, strict=True):
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", size=9)
    colours[rows[maze.terminal_states], columns[maze.terminal_states]] = to_rgba("gold")
    x, y = np.arange(maze.width + 1) - 0.5, np.arange(maze.height + 1) - 0.5
    axes.pcolormesh(x, y, colours, edgecolors="0.6", linewidth=0.5)

    # The arrows' opacities: the policy or, without one, the best actions of action values.
    v, policy, weights = drawing.v, drawing.policy, np.zeros((len(rows), 4))
    if policy is not None:
        weights[:] = policy if policy.ndim == 2 else policy[:, None] == np.arange(4)
    elif v is not None and v.ndim == 2:
        weights[:] = v == v.max(axis=1, keepdims=True)
    weights[maze.terminal_states] = 0
    states, actions = weights.nonzero()
    if len(states):
        tails = np.stack([columns[states], rows[states]]) + 0.22 * _MOVES[actions].T
        inks = [to_rgba("darkgreen", float(w)) for w in weights[states, actions].clip(0, 1)]
        axes.quiver(*tails, *_MOVES[actions].T, color=inks, **_ARROW)
    if drawing.agent is not None:
        centre = (columns[drawing.agent], rows[drawing.agent])
        axes.add_patch(Circle(centre, 0.24, color="tomato", alpha=0.8))

    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
