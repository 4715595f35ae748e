"""Three tiny tasks that a program can learn, and whose right answers are known."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._body import Body, Vector
from ._probe import Probe, Step


class Leg(NamedTuple):
    """An episode of `Values`, in two steps.

    Attributes:
        first: The state that it starts in.
        second: The state that follows, whatever the action.
        rewards: For leaving each.
        final: The last observation.
        ending: "terminated", "truncated" or "both".
        then: Where the next episode starts, and what its sign is multiplied by. By default, both
            are drawn.
    """

    first: str
    second: str
    rewards: tuple[float, float]
    final: str = "coin"
    ending: str = "terminated"
    then: tuple[str, int] | None = None


class Values(Probe):
    """Actions change nothing, so each state's value is known whatever the policy does.

    Each state has a twin whose rewards have the other sign. The gap between their values holds no
    entropy bonus and no offset, and the gap for "unit" gives the scale of the rewards. "coin" has
    no twin: it hides its sign, and is worth 0.
    """

    LEGS = (
        Leg("before prize", "prize", (0, 1)),
        Leg("before prize", "prize", (0, 1)),
        Leg("pays first", "after pay", (1, 0), then=("coin", -1)),
        Leg("coin", "after coin", (1, 0)),
        Leg("lead", "unit", (0.25, 1)),
        Leg("lead", "ends at prize", (0.25, 0), "prize", then=("pays first", 1)),
        Leg("lead", "both at prize", (0.25, 0), "prize", "both", ("pays first", 1)),
        Leg("lead", "cut at prize", (0.25, 0), "prize", "truncated", ("pays first", -1)),
        Leg("lead", "pays at cut", (0.25, 1), "coin", "truncated", ("coin", -1)),
    )
    TWINS = tuple(dict.fromkeys(name for leg in LEGS for name in leg[:2] if name != "coin"))
    size = 2 * len(TWINS) + 1
    ROWS = np.eye(size, dtype=np.float32)
    _leg: Leg
    _sign: int

    @classmethod
    def observe(cls, state: str, sign: int) -> Vector:
        row: Vector = cls.ROWS[-1 if state == "coin" else 2 * cls.TWINS.index(state) + (sign < 0)]
        return row

    def _begin(self, after_an_end: bool) -> Vector:
        if after_an_end and self._leg.then:
            first, factor = self._leg.then
            self._leg = next(leg for leg in self.LEGS if leg.first == first)
            self._sign = factor * self._sign
        else:
            self._leg = self._rng.choice(self.LEGS)
            self._sign = self._rng.choice((-1, 1))
        self._is_first = True
        return self.observe(self._leg.first, self._sign)

    def _advance(self, move: list[float]) -> Step:
        leg, sign = self._leg, self._sign
        if self._is_first:
            self._is_first = False
            return Step(self.observe(leg.second, sign), float(sign * leg.rewards[0]))
        flags = leg.ending != "truncated", leg.ending != "terminated"
        return Step(self.observe(leg.final, sign), float(sign * leg.rewards[1]), *flags)


class Match(Probe):
    """Each step shows one of four states at random, and pays for the action that suits it.

    Attributes:
        log: For each step: the state, the one that a stale observation would show, whether the
            step began an episode, and the move.
    """

    size = 7
    # Unlike and off centre, to show wrong scaling. They hold 0, where an unscaled policy starts.
    low, high = np.array([-0.5, -5], np.float32), np.array([2, 0.5], np.float32)
    SIGNS = ((-1, -1), (1, -1), (-1, 1), (1, 1))
    # The last three features give the answer away only once they are standardised. A policy that
    # was trained on standardised observations leans on them, and then fails on raw ones.
    ROWS = np.hstack([np.eye(4), [[1 + 0.02 * sign] * 3 for sign, _ in SIGNS]]).astype(np.float32)

    def __init__(self, body: Body | None = None, **options: object) -> None:
        super().__init__(body)
        self.log: list[tuple[float, ...]] = []
        self._state = 0
        self._rows = body.rows(4)[:: -1 if self.setting.is_mirrored else 1] if body else self.ROWS
        self._best = self.best(self.body).tolist()

    @classmethod
    def best(cls, body: Body) -> NDArray[np.float64]:
        """The best move `[4, action_dim]` in each state."""
        signs = np.array(cls.SIGNS, np.float64)
        return signs[:, :1] if body.discrete else signs[:, np.arange(body.width) % 2] / 2

    def _begin(self, after_an_end: bool) -> Vector:
        self._stale, self._state = self._state, self._rng.randrange(4)
        # Some are long, so that a target that is copied after each episode is seen to lag.
        self._left = self._episode_length(self._rng.choice([*range(5, 10)] * 3 + [30]))
        self._is_first = True
        row: Vector = self._rows[self._state]
        return row

    def _advance(self, move: list[float]) -> Step:
        self.log.append((self._state, self._stale, self._is_first, *move))
        if self.is_asked and self.setting.past_warm_up:
            self.setting.choices.append((self._state, *move))
        best = self._best[self._state]
        if self.body.discrete:
            reward = 0.25 if move == best else -0.75
        else:
            reward = -sum((x - aim) ** 2 for x, aim in zip(move, best, strict=True))
        if self._is_first:
            self._stale, self._is_first = self._state, False
        self._state, self._left = self._rng.randrange(4), self._left - 1
        return Step(self._rows[self._state], reward, terminated=not self._left)


class Forks(Probe):
    """Choices between a reward now and one a step later, to judge a policy that has no critic.

    Standardising the returns of a two-step episode would favour the earlier reward. So the forks
    come in a series, except for those where the earlier reward should win by far.
    """

    # What a move of 1 pays now, and a step later. A move of -1 pays the opposite.
    # It is the better move in the first three, and the worse in their mirror images.
    PAYS = ((-0.2, 1.0), (0.75, -1.0), (1.0, -0.7), (0.2, -1.0), (-0.75, 1.0), (-1.0, 0.7))
    size = len(PAYS) + 2
    ROWS = np.eye(size, dtype=np.float32)

    def _begin(self, after_an_end: bool) -> Vector:
        self._left, self._choices = self._rng.choice([(1, (2, 5)), (8, (0, 1, 3, 4))])
        return self._next_fork()

    def _next_fork(self) -> Vector:
        self._fork = self._rng.choice(self._choices)
        self._owed: float | None = None
        row: Vector = self.ROWS[self._fork]
        return row

    def _advance(self, move: list[float]) -> Step:
        if self._owed is None:
            now, later = self.PAYS[self._fork]
            self._owed = later * move[0]
            return Step(self.ROWS[-2] + self._owed * self.ROWS[-1], now * move[0])
        reward, self._left = self._owed, self._left - 1
        return Step(self._next_fork(), reward, terminated=not self._left)
