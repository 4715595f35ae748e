"""Values and a policy on any grid, drawn as GridWorld draws its own."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv
from numpy.typing import ArrayLike

from rl_mind.envs._checks import number_array
from rl_mind.envs._grid.checks import checked_shape
from rl_mind.envs._grid.drawing import figure, picture
from rl_mind.envs._grid.drawn_env import DrawnEnv

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FLOOR, _WALL, _CROSS, _GOAL = range(4)  # The sprites of a map with one kind of floor.


def draw_grid(
    env: gym.Env[Any, Any] | str | tuple[int, int],
    *,
    values: ArrayLike | None = None,
    policy: ArrayLike | None = None,
    title: str | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw values as colours and a policy as arrows in a Matplotlib figure, and return it.

    Args:
        env: A GridWorld, a FrozenLake, a CliffWalking or a maze. For any other grid, give its
            `(h, w)`, with states numbered row by row and the actions up, right, down and left.
        values: A number per state, `[S]`, or a Q-table `[S, 4]`, whose best values are shown.
        policy: An action per state, `[S]`, or probabilities `[S, 4]`.
        title: Written above the grid.
        ax: Draw in these axes, not in a new figure.
    """
    env = gym.make(env) if isinstance(env, str) else env
    world: Any = env.unwrapped if isinstance(env, gym.Env) else env
    if isinstance(world, DrawnEnv):
        return world.render_map(values=values, policy=policy, title=title, ax=ax)
    actions, crossed = [0, 1, 2, 3], "obstacle"  # Its actions for up, right, down and left.
    if isinstance(world, FrozenLakeEnv):
        letters = np.asarray(world.desc)
        cells = _CROSS * (letters == b"H") + _GOAL * (letters == b"G")
        actions, crossed = [3, 2, 1, 0], "hole"
    elif isinstance(world, CliffWalkingEnv):
        cells, crossed = _CROSS * world._cliff, "cliff"
        cells[-1, -1] = _GOAL
    elif hasattr(world, "mdp"):
        maze = world.mdp.plotter.maze_attr
        at = np.array(maze.state_height), np.array(maze.state_width)
        cells, actions = np.full((maze.height, maze.width), _CROSS), [0, 2, 1, 3]
        cells[at] = _GOAL * np.isin(range(world.nb_states), world.terminal_states)
        values = None if values is None else _on_cells("values", values, at, cells.shape)
        policy = None if policy is None else _on_cells("policy", policy, at, cells.shape)
    elif isinstance(world, tuple) and len(world) == 2:
        cells = np.full(checked_shape(*world), _FLOOR)
    else:
        raise ValueError(
            f"the layout of {type(world).__name__} is unknown: give one GridWorld, FrozenLake, "
            "CliffWalking or maze (for a VecEnv, its make_copy()), or a grid's (h, w)"
        )

    value_table, probabilities = figure.checked_tables(values, policy, cells == _FLOOR)
    ax = ax or figure.new_axes(cells.shape, legend_rows=10)
    size, grid = min(max(1280 // max(cells.shape), 2), 48), np.pad(cells, 1, constant_values=_WALL)
    canvas = picture.Tiles(picture.plain_sprites(1, size), grid).assemble()
    if value_table is not None:
        figure.paint_values(ax, canvas, size, value_table, beside_arrows=policy is not None)
    figure.show(ax, canvas, cells.shape, title)
    if probabilities is not None:
        figure.draw_arrows(ax, probabilities[..., actions], beside_values=values is not None)
    kinds = {"goal": _GOAL, "wall": _WALL, crossed: _CROSS}
    sprites = picture.plain_sprites(1, 48)
    figure.add_legend(ax, {name: sprites[kind] for name, kind in kinds.items() if kind in grid})
    return ax.figure.figure


def _on_cells(name: str, table: ArrayLike, at: Any, shape: tuple[int, ...]) -> ArrayLike:
    """A maze's table, with or without its model's end state, laid out on the grid."""
    array, n = number_array(name, table), len(at[0])
    if array.shape not in ((n,), (n, 4), (n + 1,), (n + 1, 4)):
        raise ValueError(f"{name} must have shape ({n},) or ({n}, 4), got {array.shape}")
    cells = np.zeros(shape + array.shape[1:])
    cells[at] = array[:n]
    return cells
