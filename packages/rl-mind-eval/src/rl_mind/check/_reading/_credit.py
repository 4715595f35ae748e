"""How much the last, the current and the next reward count in a number."""

from typing import NamedTuple

import numpy as np

from .._body import MOST_STATES
from ._reader import Rows

SURE = 5
"""The standard errors by which a weight must differ from another."""


class Credit(NamedTuple):
    """The weights of three rewards in a number that the program computed for each step."""

    last: float
    own: float
    next: float
    offset: float
    error: float
    spread: float
    rows: int
    is_for_whole_episodes: bool

    @property
    def is_right(self) -> bool:
        """Weighting every step with its episode's whole return is noisy, but not wrong."""
        is_causal = self.last < self.own / 4 and self.own - self.last > SURE * self.error
        return self.own > SURE * self.error and (is_causal or self.is_for_whole_episodes)

    @property
    def is_late(self) -> bool:
        is_large = self.last > max(self.own / 2, -3 * self.own, SURE * self.error)
        return is_large and not self.is_for_whole_episodes

    @property
    def signal(self) -> float:
        return max(abs(self.last), abs(self.own))

    @property
    def is_negative(self) -> bool:
        return self.own < -SURE * self.error


def credit_in(rows: Rows, steps: int) -> Credit | None:
    """By least squares. A step that is replayed again and again counts only once."""
    if len(rows) < 64 or len({state for state, _ in rows}) < MOST_STATES:
        return None
    states, numbers = np.array(rows).T
    signs = 2 * (states.astype(int)[:, None] >> np.arange(3) & 1) - 1
    inputs = np.column_stack([signs, np.ones(len(rows))])
    if not np.isfinite(numbers).all():
        return None
    weights = np.linalg.lstsq(inputs, numbers, rcond=None)[0]
    count = min(len(rows), max(steps, 1))
    error = (numbers - inputs @ weights).std() / count**0.5 + 1e-4 * np.abs(numbers).max()
    is_for_whole_episodes = np.isclose(numbers[1:], numbers[:-1], 1e-4, 0).mean() > 0.7
    last, own, later, offset = weights.tolist()
    return Credit(
        last,
        own,
        later,
        offset,
        float(error),
        float(numbers.std()),
        count,
        bool(is_for_whole_episodes),
    )
