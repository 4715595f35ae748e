"""A task that shows which rewards a step gets the credit for."""

import numpy as np

from .._body import MOST_STATES, Body, Vector
from .._probe import Step
from .._trial import Numbers
from ._reader import Head
from ._walk import Walk

REWARD = 4.0


class Rewards(Walk):
    """Pays at random. A state's three bits are the signs of the last, this and the next reward."""

    def _begin(self, after_an_end: bool) -> Vector:
        self._left = self._episode_length(self._rng.randrange(5, 10)) * (1 if self._is_worn else 2)
        return self._start(self._rng.randrange(MOST_STATES))

    def _advance(self, move: list[float]) -> Step:
        self._left -= 1
        state = self.state >> 1 | self._rng.choice((0, 4))
        return self._go(move, state, REWARD if self.state & 2 else -REWARD, not self._left)


def plant_names(head: Head, width: int, body: Body) -> Numbers:
    """Values too small to matter, which follow none of the three rewards.

    They are odd multiples, so that no sum of two passes for one.
    """
    return np.tile(np.array([1, 15, 13, 3, 11, 5, 7, 9])[:, None] / 2**14, width)
