"""One random generator per environment, read a block at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.utils import seeding
from numpy.typing import NDArray

from rl_mind.batched._size import checked_num_envs

Rows = NDArray[np.intp]
Draw = Callable[[np.random.Generator, int], NDArray[Any]]


def _uniform(generator: np.random.Generator, n: int) -> NDArray[np.float64]:
    return generator.random(n)


class Draws:
    """The random numbers that each environment's own `np_random` would give, drawn ahead in blocks.

    A call to a generator costs more than a whole step of a light simulator, so each environment's
    draws are made `block` at a time. `generator` undoes the ones not used yet.

    Args:
        num_envs: The number of environments.
        draw: `draw(generator, n)` gives `[n, ...]`, and must equal `n` single draws, in values
            and in where it leaves the generator. By default, `generator.random(n)`.
        block: How many draws are made ahead.
    """

    def __init__(self, num_envs: int, draw: Draw = _uniform, block: int = 256) -> None:
        example = draw(np.random.default_rng(0), 1)
        num_envs = checked_num_envs("num_envs", num_envs, block * example.nbytes)
        self._draw = draw
        self._block = block
        self._ahead = np.zeros((num_envs, block, *example.shape[1:]), example.dtype)
        self._left = np.zeros(num_envs, np.intp)
        self._generators: dict[int, np.random.Generator] = {}
        self._block_starts: dict[int, Mapping[str, Any]] = {}
        self._seeds: dict[int, int] = {}

    def seed(self, row: int, seed: int | None) -> None:
        """Seeds an environment as `Env.reset` does: None keeps its generator, if it has one."""
        if seed is not None or row not in self._generators:
            self._generators[row], self._seeds[row] = seeding.np_random(seed)
            self._left[row] = 0

    def seed_of(self, row: int) -> int:
        """The environment's `np_random_seed`."""
        return self._seeds[row]

    def take(self, rows: Rows) -> NDArray[Any]:
        """The next draw of each of these distinct environments, `[len(rows), ...]`."""
        left = self._left[rows]
        if np.count_nonzero(left) < len(left):
            for row in rows[left == 0].tolist():
                self._refill(row)
            left = self._left[rows]
        self._left[rows] = left - 1
        return self._ahead[rows, -left]

    def take_one(self, row: int) -> Any:
        """The next draw of one environment, as Python numbers."""
        left = self._left.item(row)
        if not left:
            self._refill(row)
            left = self._block
        self._left[row] = left - 1
        return self._ahead[row, -left].tolist()

    def generator(self, row: int) -> np.random.Generator:
        """The environment's generator, just after the last draw taken, to draw from directly."""
        generator = self._generators[row]
        if left := self._left.item(row):
            generator.bit_generator.state = self._block_starts[row]
            self._draw(generator, self._block - left)
            self._left[row] = 0
        return generator

    def state_dict(self) -> dict[int, dict[str, Any]]:
        """The seed and position of each seeded environment's generator."""
        return {
            row: {"seed": seed, "position": self.generator(row).bit_generator.state}
            for row, seed in self._seeds.items()
        }

    def load_state_dict(self, state: Mapping[int, Mapping[str, Any]]) -> None:
        """Restores `state_dict()`; a malformed one raises and changes nothing."""
        generators = {row: np.random.default_rng(0) for row in state}
        for row, generator in generators.items():
            generator.bit_generator.state = state[row]["position"]
        self._seeds = {row: int(saved["seed"]) for row, saved in state.items()}
        self._generators = generators
        self._left[:] = 0

    def _refill(self, row: int) -> None:
        generator = self._generators[row]
        self._block_starts[row] = generator.bit_generator.state
        self._ahead[row] = self._draw(generator, self._block)
        self._left[row] = self._block
