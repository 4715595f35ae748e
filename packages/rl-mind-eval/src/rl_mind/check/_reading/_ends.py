"""A task that shows which values a target holds, within an episode and at each kind of end."""

import numpy as np

from .._body import MOST_STATES, Body, Vector
from .._probe import Step
from .._trial import Numbers, Trial
from ._walk import Walk

UNIT = 2.0**18
"""A value of 1. Rewards of a program's own and entropy bonuses are nothing beside it."""
FINAL, MIDDLE, FIRST, CHOICE, TERMINATES, BOTH, CUT = range(7)
# The value of each. The first state stands out, so that a target which reaches it is far off.
VALUES = np.array([1, 1, 32, 1, -1, -1, -1, 0])
FIRST_REWARD = -8
BEST, WORST = 2, -8
"""The values of the first action and of the others in `CHOICE`, if actions have values."""
SATURATED = 4.0


class Ends(Walk):
    """Episodes that differ only in how they end. They are cut where the real ones are.

    Attributes:
        cuts: How many were cut, by a time limit or by the program's own count.
        endings: The last states of the episodes that it poses in turn.
    """

    def __init__(self, body: Body | None = None, **options: object) -> None:
        super().__init__(body)
        self.cuts, self.has_played_on = 0, False
        self._limit = self.body.limit or 500
        self.endings = [TERMINATES] * self.body.terminates
        self.endings += [BOTH] * (self.body.terminates and self.body.limit is not None) + [CUT]
        self._episodes = self._last_cut = 0
        self._ending = TERMINATES

    def _begin(self, after_an_end: bool) -> Vector:
        if self.age > 3 and not after_an_end and self._ending == CUT:
            if self.age == self._last_cut:  # Twice in a row, so the program counts its own steps.
                self._limit = self.age
            self._last_cut = self.age
        self._episodes += self.age > 0
        self._ending = self.endings[self._episodes % len(self.endings)]
        self._length = self._limit if self._ending == CUT else min(12, self._limit - 1)
        return self._start(FIRST)

    def _advance(self, move: list[float]) -> Step:
        if self.state == FINAL:
            self.cuts, self.has_played_on = self.cuts - 1, True
            if self.body.terminates:
                self.endings = [x for x in self.endings if x != CUT]
                self._ending, self._length = TERMINATES, self.age + 12
        if self.age == self._length:
            self.cuts += self._ending == CUT
            return self._go(move, FINAL, 0.0, self._ending != CUT, self._ending == BOTH)
        state = self._rng.choice([MIDDLE] * 4 + [CHOICE])
        reward = FIRST_REWARD * UNIT * (self.age == 1)
        return self._go(move, self._ending if self.age == self._length - 1 else state, reward)


def planted_values(width: int) -> Numbers:
    """`[states, width]`. A little is added to each, to tell apart states of one value."""
    values = np.tile(VALUES[:, None], width).astype(np.float64)
    if width > 1:
        values[CHOICE] = [BEST] + [WORST] * (width - 1)
    return values * UNIT + 16 * np.arange(MOST_STATES)[:, None]


def planted_actions(width: int) -> Numbers:
    """`[states, width]`, which takes a continuous policy to both ends of its reach."""
    return np.tile(np.where(np.arange(MOST_STATES) == CHOICE, 1, -1)[:, None] * SATURATED, width)


def _envs(trial: Trial) -> list[Ends]:
    return [env for env in trial.setting.envs if isinstance(env, Ends)]


def cuts_in(trial: Trial) -> int:
    return sum(env.cuts for env in _envs(trial))


def has_played_on(trial: Trial) -> bool:
    """Whether the program once went on after the time limit."""
    return any(env.has_played_on for env in _envs(trial))


def wanted_states(trial: Trial) -> set[int]:
    """Those whose targets a full answer needs."""
    busiest = max(_envs(trial), key=lambda env: env.steps, default=None)
    return {FIRST, MIDDLE, *(busiest.endings if busiest else ())}
