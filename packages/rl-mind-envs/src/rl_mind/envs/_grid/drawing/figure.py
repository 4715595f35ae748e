"""The map as a Matplotlib figure, with a legend and what an agent has learnt drawn over it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rl_mind.envs._checks import number_array
from rl_mind.envs._grid.drawing import picture
from rl_mind.envs._grid.drawing.screen import import_extra
from rl_mind.envs._grid.geometry import MOVES
from rl_mind.envs._grid.map import GridMap

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_LEGEND_FLOORS = 10
_MAX_LABELLED_SIDE = 16


def draw_figure(
    grid_map: GridMap,
    style: Callable[[int], picture.Tiles],
    agents: NDArray[np.int64],
    values: ArrayLike | None,
    policy: ArrayLike | None,
    trajectory: ArrayLike | None,
    title: str | None,
    ax: "Axes | None",
) -> "Figure":
    """Draw the map with agents at `(n, 2)` positions in `grid`; see `render_map` for the rest."""
    # Checked first, so that a refused call leaves no half-drawn figure open.
    is_floor = grid_map.grid[1:-1, 1:-1] < grid_map.n_colors
    value_table, probabilities = checked_tables(values, policy, is_floor)
    path = None if trajectory is None else _positions(trajectory, grid_map)
    ax = ax or new_axes(is_floor.shape, 6 + min(grid_map.n_colors, _MAX_LEGEND_FLOORS))

    size = picture.tile_size(grid_map, 1280)
    tiles = style(size)
    canvas = tiles.assemble()
    if value_table is not None:
        paint_values(ax, canvas, size, value_table, beside_arrows=probabilities is not None)
    picture.enlarge_goal(canvas, grid_map, size)
    hollow = tiles.hollow or value_table is not None or probabilities is not None
    for agent in np.unique(agents, axis=0):
        picture.draw_agent(canvas, agent, size, hollow or picture.covers_goal(grid_map, agent))
    show(ax, canvas, is_floor.shape, title)
    if probabilities is not None:
        draw_arrows(ax, probabilities, beside_values=value_table is not None)
    if path is not None:
        color = tuple(np.divide(picture.AGENT, 255))
        ax.plot(path[:, 1], path[:, 0], color=color, linewidth=2.5, alpha=0.85, label="trajectory")
        row, column = path[0]
        ax.plot(column, row, "s", color=color, markeredgecolor="white", label="its start")
    entries = _legend(grid_map, style(48), hollow if len(agents) else None, value_table is None)
    add_legend(ax, entries)
    return ax.figure.figure  # The axes may be in a sub-figure.


def checked_tables(
    values: ArrayLike | None, policy: ArrayLike | None, is_floor: picture.Mask
) -> tuple[NDArray[np.float64] | None, NDArray[np.float64] | None]:
    """Return `(h, w)` values and `(h, w, 4)` probabilities, which are NaN and 0 off the floor."""
    best = None if values is None else _per_cell("values", values, *is_floor.shape).max(axis=-1)
    return (
        None if best is None else np.where(is_floor, best, np.nan),
        None if policy is None else _action_probabilities(policy, is_floor) * is_floor[..., None],
    )


def new_axes(shape: tuple[int, ...], legend_rows: int) -> "Axes":
    pyplot = import_extra("matplotlib.pyplot", "matplotlib", "A picture of a map")
    height = min(max(5.6 * (shape[0] + 2) / (shape[1] + 2), 0.3 * legend_rows), 5.6)
    ax: Axes = pyplot.subplots(figsize=(7.2, height + 0.6), layout="compressed")[1]
    return ax


def show(ax: "Axes", canvas: picture.Frame, shape: tuple[int, ...], title: str | None) -> None:
    """Put the picture of an `(h, w)` grid and its wall on axes that count rows and columns."""
    h, w = shape
    ax.imshow(canvas, extent=(-1.5, w + 0.5, h + 0.5, -1.5))
    ax.set(xlabel="column", ylabel="row", title=title or "")
    for axis, count in ((ax.xaxis, w), (ax.yaxis, h)):
        axis.set_ticks(range(0, count, -(-count // 10)))


def _per_cell(name: str, table: ArrayLike, h: int, w: int) -> NDArray[np.float64]:
    """Return a table as `(h, w, 1)`, or `(h, w, 4)` if it has an entry per action."""
    array = number_array(name, table).astype(np.float64)
    if array.shape not in ((h, w), (h * w,), (h, w, 4), (h * w, 4)):
        raise ValueError(
            f"{name} must have shape {(h, w)} or {(h * w,)}, or one of them with a last axis of 4 "
            f"actions, got {array.shape}" + (": it looks transposed" * (array.shape == (w, h)))
        )
    return array.reshape(h, w, -1)


def _action_probabilities(policy: ArrayLike, is_floor: picture.Mask) -> NDArray[np.float64]:
    table = _per_cell("policy", policy, *is_floor.shape)
    probabilities = table if table.shape[-1] == 4 else (table == np.arange(4)).astype(np.float64)
    valid = (probabilities >= 0).all(axis=-1) & np.isclose(probabilities.sum(axis=-1), 1, atol=1e-3)
    invalid = np.argwhere(~valid & is_floor)
    if len(invalid):
        where = tuple(invalid[0].tolist())
        raise ValueError(
            "policy must hold an action from 0 to 3, or 4 probabilities, on every floor cell, got "
            f"{table[where].squeeze()} at {where}; for a Q-table, pass its argmax(-1)"
        )
    return probabilities


def _positions(trajectory: ArrayLike, grid_map: GridMap) -> NDArray[Any]:
    path = number_array("trajectory", trajectory)
    if path.size == 0 or path.ndim == 0 or path.shape[1:] not in ((), (2,)):
        raise ValueError(f"trajectory must have shape (T,) or (T, 2) with T > 0, got {path.shape}")
    if path.ndim == 1:
        path = np.stack(np.divmod(path, grid_map.w), axis=-1)
    valid = ((path >= 0) & (path < (grid_map.h, grid_map.w)) & (path % 1 == 0)).all(axis=1)
    valid[valid] = ~grid_map.obstacle_mask[tuple(path[valid].astype(np.int64).T)]
    if not valid.all():
        raise ValueError(
            f"trajectory[{valid.argmin()}] is at {tuple(path[valid.argmin()].tolist())}, not a "
            "free cell: give cell indices or inner positions (agent_pos - 1)"
        )
    return path


def paint_values(
    ax: "Axes", canvas: picture.Frame, size: int, values: NDArray[np.float64], beside_arrows: bool
) -> None:
    from matplotlib import cm, colors

    known = np.isfinite(values)
    scale = cm.ScalarMappable(colors.Normalize(), "viridis")
    scale.set_array(values[known])
    ax.figure.colorbar(scale, ax=ax, label="value", location="bottom", aspect=35)
    shades = scale.to_rgba(values[known], bytes=True)[:, :3]
    cells = canvas.reshape(values.shape[0] + 2, size, -1, size, 3).swapaxes(1, 2)[1:-1, 1:-1]
    cells[known] = shades[:, None, None]
    if max(values.shape) <= _MAX_LABELLED_SIDE:
        for (row, column), shade in zip(np.argwhere(known), shades, strict=True):
            value = values[row, column]
            ax.text(
                column,
                row + 0.27 * beside_arrows,
                f"{value:.2f}" if abs(value) < 10 and value % 1 else f"{value:.3g}",
                color="black" if shade[1] > 150 else "white",
                fontsize=min(9, 80 / max(values.shape)),
                ha="center",
                va="center",
            )


def draw_arrows(ax: "Axes", probabilities: NDArray[np.float64], beside_values: bool) -> None:
    """Draw an arrow per action, as long as it is likely; a sure one is centred on its cell."""
    rows, columns, actions = np.nonzero(probabilities > 0.01)
    likelihood = probabilities[rows, columns, actions]
    sure = likelihood > 0.99
    length = np.where(sure, 0.6, 0.5 * np.sqrt(likelihood)) * (0.7 if beside_values else 1)
    down, right = np.array(MOVES)[actions].T * length
    ax.quiver(
        columns - sure * right / 2,
        rows - sure * down / 2 - 0.13 * beside_values,
        right,
        down,
        angles="xy",
        scale_units="xy",
        units="xy",
        scale=1,
        width=0.08 if sure.all() else 0.05,
        headwidth=3.5,
        headlength=2.8,
        headaxislength=2.6,
        facecolor="black",
        edgecolor="white",
        linewidth=0.6,
    )


def _legend(
    grid_map: GridMap, tiles: picture.Tiles, hollow: bool | None, floors_shown: bool
) -> dict[str, picture.Frame]:
    """Return the legend's tiles by name; `hollow` is None with no agent drawn."""
    entries = {}
    if hollow is not None:
        entries["agent"] = np.full_like(tiles.sprites[0], 255)
        picture.draw_agent(entries["agent"], np.zeros(2, np.int64), 48, hollow)
    entries["goal"] = tiles.sprites[grid_map.feature_goal]
    entries["wall"] = tiles.sprites[grid_map.feature_wall]
    entries["obstacle"] = tiles.sprites[grid_map.feature_obstacle]
    for color in range(min(grid_map.n_colors, _MAX_LEGEND_FLOORS) if floors_shown else 0):
        entries["floor" if grid_map.n_colors == 1 else f"floor {color}"] = tiles.sprites[color]
    return entries


def add_legend(ax: "Axes", entries: dict[str, picture.Frame]) -> None:
    """Add a legend made of the tiles themselves."""
    from matplotlib import image, legend_handler, patches, transforms

    class TileHandler(legend_handler.HandlerBase):
        def legend_artist(self, legend: Any, handle: Any, fontsize: Any, box: Any) -> Any:
            bounds = transforms.Bbox.from_bounds(0, -box.ydescent, box.height, box.height)
            tile = image.BboxImage(transforms.TransformedBbox(bounds, box.get_transform()))
            tile.set_data(entries[handle.get_label()])
            box.add_artist(tile)
            return tile

    handles = [patches.Patch(label=label) for label in entries]
    ax.legend(
        handles=[*handles, *ax.get_legend_handles_labels()[0]],
        handler_map={patches.Patch: TileHandler()},
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        handleheight=2,
        labelspacing=0.3,
        frameon=False,
    )
