"""GridWorld observed through handwritten digits."""

import os
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._checks import checked_flag, read_only
from rl_mind.envs._grid.base import DEFAULT_START
from rl_mind.envs._grid.drawing import picture
from rl_mind.envs._grid.map import GridMap
from rl_mind.envs._grid.single import Array, GridWorldEnv
from rl_mind.envs._mnist.files import load_mnist, resolved_root

_MOSAIC_VARIANTS = 16


@dataclass(frozen=True, eq=False, repr=False)
class Digits:
    """Observations sorted by digit: digit `d` has `count[d]` of them, from `first[d]` on."""

    key: tuple[Path | None, int]
    images: NDArray[np.float32]
    first: tuple[int, ...]
    count: tuple[int, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies share the images, and pickles do not carry them.
        return load_digits, self.key


@cache
def load_digits(root: Path | None, image_size: int) -> Digits:
    """Return the shared, cropped images; pickles name this function."""
    images, labels = load_mnist(root)
    crop = slice((28 - image_size) // 2, (28 - image_size) // 2 + image_size)
    pixels = images[np.argsort(labels, kind="stable"), crop, crop].astype(np.float32)
    pixels /= 255
    count = np.bincount(labels)
    first = count.cumsum() - count
    flat = read_only(pixels.reshape(len(labels), -1))
    return Digits((root, image_size), flat, tuple(first.tolist()), tuple(count.tolist()))


def _digit_of_value(n_colors: int) -> tuple[int, ...]:
    return (*range(n_colors), 7, 8, 9)


class GridWorldMnistEnv(GridWorldEnv):
    """`GridWorldEnv` in which each observation is a newly drawn MNIST image of the cell's digit.

    Floor `c` shows the digit `c`, a wall 7, an obstacle 8 and the goal 9, so `n_colors` is at most
    7. Images are float32 in [0, 1]. The other arguments are `GridWorldEnv`'s.

    Args:
        mnist_root: None for the 5,000 digits that come with the package, or a folder that holds
            the full training set, which is downloaded there if absent (see `load_mnist`).
        image_size: The side of the centre crop, from 12 to 28.
        flatten: Whether observations are `(image_size ** 2,)` or square.
        digit_render_mode: `"text"` prints digits on coloured tiles, `"mnist"` draws a mosaic.
    """

    _random_observations = True

    def __init__(
        self,
        h: int = 10,
        w: int = 10,
        obstacle_mask: ArrayLike | None = None,
        n_colors: int = 1,
        pos_goal: ArrayLike = (0, 0),
        pos_agent: ArrayLike = DEFAULT_START,
        see_obstacle: bool = True,
        render_mode: str | None = None,
        seed: int | None = None,
        step_reward: float = 0.0,
        goal_reward: float = 1.0,
        mnist_root: str | os.PathLike[str] | None = None,
        image_size: int = 14,
        flatten: bool = True,
        digit_render_mode: str = "text",
        *,
        max_steps: int | None = None,
        map_seed: int | None = None,
        start_pos: ArrayLike | None = None,
        grid_map: GridMap | str | None = None,
        slip: float = 0.0,
    ) -> None:
        if digit_render_mode not in ("text", "mnist"):
            raise ValueError(
                f'digit_render_mode must be "text" or "mnist", got {digit_render_mode!r}'
            )
        self.digit_render_mode = digit_render_mode
        self.mnist_root = resolved_root(mnist_root)
        self.image_size = checked_int("image_size", image_size, 12, 28)
        self.flatten = checked_flag("flatten", flatten)
        super().__init__(
            *(h, w, obstacle_mask, n_colors, pos_goal, pos_agent, see_obstacle, render_mode),
            *(seed, step_reward, goal_reward),
            max_steps=max_steps,
            map_seed=map_seed,
            start_pos=start_pos,
            grid_map=grid_map,
            slip=slip,
        )

    def _set_up(self) -> None:
        if self.n_colors > 7:
            raise ValueError(
                f"n_colors must be at most 7, as the digits 7, 8 and 9 stand for walls, obstacles "
                f"and the goal, got {self.n_colors}"
            )
        self._digits = load_digits(self.mnist_root, self.image_size)
        digits = _digit_of_value(self.n_colors)
        self._first = [self._digits.first[digit] for digit in digits]
        self._count = [self._digits.count[digit] for digit in digits]
        self._shape = (self.image_size**2,) if self.flatten else (self.image_size,) * 2
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Box(0.0, 1.0, self._shape, np.float32)

    def _observe(self, value: int) -> NDArray[np.float32]:
        pick = self._first[value] + int(self.np_random.random() * self._count[value])
        image: Array = self._digits.images[pick]
        return image.reshape(self._shape).copy()

    def _observe_many(self, cells: Array, values: Array, draws: Array) -> Array:
        offsets = (draws * np.take(self._count, values)).astype(np.int64)
        picks = np.take(self._first, values) + offsets
        images: Array = self._digits.images.take(picks, axis=0)
        return images.reshape(-1, *self._shape)

    def _signature(self) -> dict[str, Any]:
        return {**super()._signature(), "digits": list(self._count), "shape": list(self._shape)}

    def _tiles(self, size: int) -> picture.Tiles:
        if self.digit_render_mode == "text":
            return picture.Tiles(_printed_sprites(self.n_colors, size), self.grid, hollow=True)
        # A generator of its own keeps the mosaic still and leaves the observations alone.
        variant = np.random.default_rng(0).integers(0, _MOSAIC_VARIANTS, self.grid.shape)
        sprites = _mosaic_sprites(self.mnist_root, self.n_colors, size)
        return picture.Tiles(sprites, variant * (self.n_colors + 3) + self.grid, hollow=True)


def _ink(digit: int) -> picture.Color:
    return picture.INK if digit < 7 else picture.WHITE


@lru_cache(maxsize=16)
def _printed_sprites(n_colors: int, size: int) -> picture.Frame:
    sprites = picture.blank_sprites(n_colors, size)
    for sprite, digit in zip(sprites, _digit_of_value(n_colors), strict=True):
        picture.print_number(sprite, digit, _ink(digit), large=True)
    return sprites


@lru_cache(maxsize=16)
def _mosaic_sprites(root: Path | None, n_colors: int, size: int) -> picture.Frame:
    images, labels = load_mnist(root)
    sprites = np.stack([picture.blank_sprites(n_colors, size)] * _MOSAIC_VARIANTS)
    # A tent filter, as a matrix that resizes 28 pixels to `size`.
    offsets = (np.arange(size)[:, None] + 0.5) * 28 / size - (np.arange(28) + 0.5)
    resize = np.maximum(1 - abs(offsets) / max(28 / size, 1), 0)
    resize /= resize.sum(axis=1, keepdims=True)
    for value, digit in enumerate(_digit_of_value(n_colors)):
        examples = images[np.resize(np.flatnonzero(labels == digit), _MOSAIC_VARIANTS)]
        picture.paint(sprites[:, value], resize @ (examples / 255) @ resize.T, _ink(digit))
    return sprites.reshape(-1, size, size, 3)
