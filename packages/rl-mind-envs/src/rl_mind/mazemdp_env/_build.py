"""From a maze's settings to a checked `mazemdp` maze."""

import contextlib
import io
import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rl_mind.batched._inputs import checked_int, is_integer
from rl_mind.batched._size import check_fits

_DEFAULTS = {
    "width": 10,
    "height": 10,
    "hit": False,
    "start_states": None,
    "ratio": 0.2,
    "seed": None,
    "walls": None,
    "terminal_states": None,
}
_ATTEMPTS = 20_000


def build_maze(settings: Mapping[str, Any]) -> Any:
    """The `mazemdp.maze.Maze` that `settings` describes; see `MazeMDPEnv`."""
    if unknown := sorted(set(settings) - set(_DEFAULTS)):
        raise ValueError(f"kwargs takes the keys {list(_DEFAULTS)}, got {unknown}")
    given = {**_DEFAULTS, **settings}
    width = checked_int("width", given["width"], 1)
    height = checked_int("height", given["height"], 1)

    goals = given["terminal_states"]
    if given["walls"] is not None:
        walls = _indices("walls", given["walls"], width * height)
    elif goals is None:
        walls = _random_walls(width, height, given["ratio"], given["seed"])
    else:
        raise ValueError(
            "terminal_states needs walls (which may be []): random walls renumber the states, "
            "and a random maze ends in its last one"
        )
    n_states = width * height - len(walls)
    if n_states == 0:
        raise ValueError(f"walls must leave a free cell, got all {width * height}")
    _check_size(width, height, n_states)
    if given["walls"] is None:
        goals = [n_states - 1]
    goals = _indices("terminal_states", () if goals is None else goals, n_states)
    starts = given["start_states"]
    starts = _indices("start_states", range(n_states) if starts is None else starts, n_states)
    if not starts:
        raise ValueError("start_states must hold a state, or be None for all states, got none")

    maze = _library_maze(width, height, hit=given["hit"], walls=walls, terminal_states=goals)
    # Given k start states, mazemdp would start in the first k states instead.
    maze.mdp.P0 = np.bincount(starts, minlength=n_states) / len(starts)
    return maze


def _check_size(width: int, height: int, n_states: int) -> None:
    # mazemdp keeps a float64 for each state, action and next state.
    check_fits(f"a maze of width={width} and height={height}", 8 * 4 * n_states**2)


def _indices(name: str, values: Iterable[int], count: int) -> list[int]:
    listed = list(values) if isinstance(values, Iterable) else None
    if listed is None or not all(is_integer(i) and 0 <= i < count for i in listed):
        raise ValueError(f"{name} must list integers from 0 to {count - 1}, got {values!r}")
    return [int(i) for i in dict.fromkeys(listed)]


def _random_walls(
    width: int, height: int, ratio: float, seed: int | random.Random | None
) -> list[int]:
    """The walls of `mazemdp.create_random_maze`, which can search for ever, for the same seed."""
    size = width * height
    if not 0 <= ratio < 1 or round(ratio * size) == size:
        raise ValueError(f"ratio must be at least 0 and leave a free cell, got {ratio!r}")
    _check_size(width, height, size - round(ratio * size))
    if seed is not None and not isinstance(seed, random.Random):
        seed = random.Random(int(seed))
    for _ in range(_ATTEMPTS):
        walls = (seed or random).sample(range(size), round(ratio * size))
        if _is_connected({divmod(cell, height) for cell in set(range(size)) - set(walls)}):
            return walls
    raise ValueError(
        f"ratio={ratio} gave no connected {width}×{height} maze in {_ATTEMPTS} draws: "
        "lower it, or give walls"
    )


def _is_connected(cells: set[tuple[int, int]]) -> bool:
    unseen = set(cells)
    frontier = [unseen.pop()]
    while frontier:
        x, y = frontier.pop()
        neighbours = unseen & {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)}
        unseen -= neighbours
        frontier += neighbours
    return not unseen


def _library_maze(width: int, height: int, **settings: Any) -> Any:
    try:
        # mazemdp prints when it is imported.
        with contextlib.redirect_stdout(io.StringIO()):
            from mazemdp.maze import Maze
    except ModuleNotFoundError as error:
        raise ImportError(
            f"MazeMDPEnv needs mazemdp, but {error.name} is not installed. Run: pip install mazemdp"
        ) from error
    # Each maze also makes a `videos` folder here, which it never uses.
    videos = Path("videos")
    existed = videos.exists()
    maze = Maze(width, height, **settings)
    if not existed:
        with contextlib.suppress(OSError):
            videos.rmdir()
    return maze
