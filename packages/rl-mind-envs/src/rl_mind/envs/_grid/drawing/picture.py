"""Frames, drawn with NumPy alone.

Colours come from the Okabe-Ito and Paul Tol palettes for colour-blind readers, and no meaning rests
on colour alone: walls are bricks, obstacles are crossed, the goal is a star, floors are numbered.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.envs._grid.map import GridMap

Frame = NDArray[np.uint8]
Floats = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Color = tuple[int, int, int]

FLOORS = (
    (246, 246, 242),
    (153, 221, 255),
    (238, 221, 136),
    (255, 170, 187),
    (119, 170, 221),
    (187, 204, 51),
    (68, 187, 153),
)
WALL, OBSTACLE, GOAL = (48, 48, 56), (112, 104, 96), (0, 114, 178)
AGENT, INK, WHITE = (213, 94, 0), (30, 30, 30), (255, 255, 255)

# Each digit's seven rows of five pixels, a row to a base-32 character.
_GLYPHS = "ehhhhhe 4c4444e eh1248v u11e11u 26aiv22 vgu11he 68guhhe v124888 ehhehhe ehhf12c".split()  # noqa: SIM905


@dataclass(frozen=True)
class Tiles:
    """A style of map: `sprites` is `(n, size, size, 3)` and `index`, like `grid`, picks from it.

    Sprite `v` shows cell value `v`. A `hollow` agent is a ring, which leaves its tile readable.
    """

    sprites: Frame
    index: Indices
    hollow: bool = False

    def assemble(self) -> Frame:
        """Return the whole map as one picture."""
        rows, size = len(self.index), self.sprites.shape[1]
        cells: Frame = self.sprites[self.index]
        return cells.swapaxes(1, 2).reshape(rows * size, -1, 3)


def tile_size(grid_map: GridMap, pixels: int = 640) -> int:
    """Return the side of a cell in a picture of about `pixels`: even, as video encoders want."""
    return min(max(pixels // max(grid_map.grid.shape) // 2 * 2, 2), 48)


def paint(canvas: Frame, coverage: Floats | Indices, color: Color) -> None:
    """Blend `color` into `canvas` by `coverage`, from 0 to 1 at each pixel."""
    canvas[...] = np.rint(canvas + coverage[..., None] * (np.array(color) - canvas))


def _shape(size: int, inside: Callable[[Floats, Floats], Mask]) -> Floats:
    """Return the smoothed `(size, size)` coverage of a shape on the square from -1 to 1."""
    axis = (np.arange(3 * size) + 0.5) / (1.5 * size) - 1
    covered = inside(*np.meshgrid(axis, axis)).reshape(size, 3, size, 3)
    return np.asarray(covered.mean(axis=(1, 3)))


def _star(x: Floats, y: Floats) -> Mask:
    # A five-pointed star is what lies within at least four of its five edges.
    angles = np.pi / 2 + 2 * np.pi * np.arange(5) / 5
    return np.asarray(sum(x * np.cos(a) + (y - 0.07) * np.sin(a) < 0.26 for a in angles) >= 4)


def _mortar(x: Floats, y: Floats) -> Mask:
    return np.asarray((y % 1 < 0.08) | ((x + (y > 0) + 0.5) % 2 < 0.08))


def print_number(sprite: Frame, number: int, color: Color, *, large: bool) -> None:
    """Print `number` in the middle of a sprite, or small in its corner, if there is room."""
    rows = [[int(row, 32) for row in _GLYPHS[int(digit)]] for digit in str(number)]
    bits = (np.array(rows).T[..., None] >> np.arange(5, -1, -1) & 1).reshape(7, -1)[:, 1:]
    size = len(sprite)
    scale = max(size // (12 if large else 22), 1)
    bits = bits.repeat(scale, axis=0).repeat(scale, axis=1)
    height, width = bits.shape
    top, left = ((size - height) // 2, (size - width) // 2) if large else (size // 16 + 1,) * 2
    if max(height, width) + 4 <= size and left + width <= size:
        paint(sprite[top : top + height, left : left + width], bits, color)


def blank_sprites(n_colors: int, size: int) -> Frame:
    """Return each cell value's tile in its flat colour, with grid lines."""
    colors = [FLOORS[color % len(FLOORS)] for color in range(n_colors)] + [WALL, OBSTACLE, GOAL]
    sprites = np.tile(np.array(colors, np.uint8)[:, None, None], (1, size, size, 1))
    if size >= 6:
        lines = np.pad(np.zeros((size - 1, size - 1)), (0, 1), constant_values=0.15)
        paint(sprites, lines, WALL)
    return sprites


@lru_cache(maxsize=16)
def plain_sprites(n_colors: int, size: int) -> Frame:
    sprites = blank_sprites(n_colors, size)
    wall, obstacle, goal = sprites[-3:]
    if size >= 6:
        paint(wall, _shape(size, _mortar), (110, 110, 120))
        cross = _shape(size, lambda x, y: (abs(abs(x) - abs(y)) < 0.16) & (abs(x) + abs(y) < 1.2))
        paint(obstacle, cross, (225, 220, 215))
        paint(goal, _shape(size, _star), WHITE)
    for color in range(n_colors if n_colors > 1 else 0):
        print_number(sprites[color], color, (85, 85, 85), large=False)
    return sprites


@lru_cache(maxsize=16)
def _agent_layers(size: int, hollow: bool) -> list[tuple[Floats, Color]]:
    def ring(inner: float, outer: float) -> Floats:
        return _shape(size, lambda x, y: (inner <= np.hypot(x, y)) & (np.hypot(x, y) < outer))

    if hollow:
        return [(ring(0.7, 1.0), WHITE), (ring(0.74, 0.96), AGENT)]
    return [(ring(0, 0.7), INK), (ring(0, 0.64), WHITE), (ring(0, 0.56), AGENT)]


def _patch(picture: Frame, position: Indices, size: int) -> Frame:
    """Return the view of `picture` around a cell: on huge maps, larger than it, to be seen."""
    longest = max(picture.shape)
    side = size if size * 64 >= longest else min(longest // 32, *picture.shape[:2])
    corner = np.clip(position * size - (side - size) // 2, 0, np.array(picture.shape[:2]) - side)
    return picture[corner[0] : corner[0] + side, corner[1] : corner[1] + side]


def draw_agent(picture: Frame, position: Indices, size: int, hollow: bool) -> None:
    """Draw the agent at a `(row, column)` of `grid`."""
    patch = _patch(picture, position, size)
    for coverage, color in _agent_layers(len(patch), hollow and len(patch) == size):
        paint(patch, coverage, color)


def covers_goal(grid_map: GridMap, position: Indices) -> bool:
    """Whether a solid agent at this position in `grid` would hide the goal."""
    return bool(grid_map.grid[position[0], position[1]] == grid_map.feature_goal)


def enlarge_goal(picture: Frame, grid_map: GridMap, size: int) -> None:
    """Draw the goal larger than its cell, if that is too small to be seen."""
    goal = _patch(picture, np.add(grid_map.pos_goal, 1), size)
    if len(goal) > size:
        goal[...] = plain_sprites(1, len(goal))[-1]


def draw_frames(grid_map: GridMap, style: Callable[[int], Tiles], agents: Indices) -> Frame:
    """Tile a panel per agent. `agents` is `(n, 2, 2)`: where in `grid` each stands and looks."""
    columns = math.ceil(math.sqrt(len(agents)))
    rows = math.ceil(len(agents) / columns)
    size = tile_size(grid_map, 640 if columns == 1 else 1024 // columns)
    gap = 0 if columns == 1 else max(size // 4 * 2, 2)
    height, width = (side * size + gap for side in grid_map.grid.shape)
    if rows * height * columns * width > 100_000_000:
        raise ValueError(
            f"{len(agents)} panels of a {grid_map.h} × {grid_map.w} map are too many pixels for "
            "one frame: render fewer environments, or use render_map(), which draws them on one map"
        )
    tiles = style(size)
    background = tiles.assemble()
    enlarge_goal(background, grid_map, size)
    outline = np.pad(np.zeros((size - 2 * (size // 8),) * 2), size // 8, constant_values=1)
    frame = np.full((rows * height - gap, columns * width - gap, 3), 255, np.uint8)
    for index, (agent, (row, column)) in enumerate(agents):
        top, left = index // columns * height, index % columns * width
        panel = frame[top : top + height - gap, left : left + width - gap]
        panel[...] = background
        if (row, column) != tuple(agent):  # What blocked the agent is outlined in its colour.
            paint(panel[row * size :, column * size :][:size, :size], outline, AGENT)
        draw_agent(panel, agent, size, tiles.hollow or covers_goal(grid_map, agent))
    return frame
