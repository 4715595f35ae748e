"""Which values a target holds, in the middle of an episode and at each kind of end."""

from collections.abc import Collection

import numpy as np

from .._body import MOST_STATES, Body, Vector
from .._findings import Place, finding
from .._probe import Step
from .._report import Finding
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
ZERO = 0.005


class Ends(Walk):
    """Episodes that differ only in how they end. They are cut where the real ones are.

    Attributes:
        cuts: How many were cut, by a time limit or by the program's own count.
        has_played_on: Whether the program once went on after the time limit.
    """

    def __init__(self, body: Body | None = None, **options: object) -> None:
        super().__init__(body)
        self.cuts, self.has_played_on = 0, False
        self._limit = self.body.limit or 500
        self._endings = [TERMINATES] * self.body.terminates
        self._endings += [BOTH] * (self.body.terminates and self.body.limit is not None) + [CUT]
        self._episodes = 0
        self._ending = TERMINATES

    def _begin(self, after_an_end: bool) -> Vector:
        if self.age > 3 and not after_an_end and self._ending == CUT:
            self.cuts += self.age == self._limit
            self._limit = self.age
        self._episodes += self.age > 0
        self._ending = self._endings[self._episodes % len(self._endings)]
        self._length = self._limit if self._ending == CUT else min(12, self._limit - 1)
        return self._start(FIRST)

    def _advance(self, move: list[float]) -> Step:
        if self.state == FINAL:
            self.has_played_on = True
            if self.body.terminates:
                self._endings = [x for x in self._endings if x != CUT]
                self._ending, self._length = TERMINATES, self.age + 12
        if self.age == self._length:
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


def wanted_states(trial: Trial) -> set[int]:
    """Those whose targets a full answer needs."""
    envs = [env for env in trial.setting.envs if isinstance(env, Ends)]
    busiest = max(envs, key=lambda env: env.steps, default=None)
    return {FIRST, MIDDLE, *(busiest._endings if busiest else ())}


def judge_ends(
    targets: dict[int, Numbers], place: Place | None, trial: Trial, must_bootstrap: bool
) -> list[Finding]:
    """The bugs in `targets`, which are by state and in units, with the likeliest cause first."""
    value = {state: float(np.quantile(x, 0.5, method="lower")) for state, x in targets.items()}
    if not any(isinstance(env, Ends) and env.cuts for env in trial.setting.envs):
        value.pop(CUT, None)
    has_played_on = any(isinstance(x, Ends) and x.has_played_on for x in trial.setting.envs)
    key, state = _wrong_end(value, targets[MIDDLE].max() > ZERO, must_bootstrap)
    found = [finding(key, place, got=f"{value[state]:.2f}")] if key else []
    if abs(value.get(FINAL, 0)) > 0.5 and not has_played_on:
        # It disturbs the targets before it too, but it cannot take their bootstrap away.
        is_apart = key == "truncation-as-termination read"
        return [*found[:is_apart], finding("reset-step-stored read", place)]
    return found


def _wrong_end(
    value: dict[int, float], bootstraps: bool, must_bootstrap: bool
) -> tuple[str | None, int]:
    ends = {state: value[state] for state in (CUT, TERMINATES, BOTH) if state in value}
    for state, got in ends.items():
        if got > 1.5:
            return "bootstraps-from-next-episode read", state
        if got < -1.5:
            return "bootstraps-from-next-episode read return", state
    if value.get(FIRST, 0) > 4:
        return "wrong-target read own-state", FIRST
    for state, got in ends.items():
        if not -4 * ZERO < got < 1 + ZERO:
            return "wrong-target read", state
    if ends.get(TERMINATES, 0) > 4 * ZERO:
        key = "bootstraps-past-termination read" if bootstraps else "wrong-target read mask"
        return key, TERMINATES
    if ends.get(BOTH, 0) > 4 * ZERO:
        return "bootstraps-past-termination read both", BOTH
    if bootstraps and ends.get(CUT, 1) < ZERO:
        return "truncation-as-termination read", CUT
    if must_bootstrap and not bootstraps and ends.get(CUT, 0) < ZERO:
        return "no-bootstrap read", MIDDLE
    return None, MIDDLE


def wrong_choice(targets: Numbers, actions: int, place: Place | None) -> Finding | None:
    """From the targets of `MIDDLE`, some of which value `CHOICE`."""
    ratios = targets / np.median(targets)
    others = {"mean": (BEST + WORST * (actions - 1)) / actions, "lowest": WORST}
    for name, ratio in others.items():
        # SARSA, and its expected form, give several ratios.
        is_other = np.isclose(ratios, ratio, rtol=1e-3)
        if is_other.sum() >= 8 and (ratios[~is_other] ** 2 < 1.01).all():
            return finding("wrong-target read choice", place, which=name)
    return None


def wrong_discount(
    got: float, declared: Collection[float], is_one_step: bool, place: Place | None
) -> Finding | None:
    """Only the usual slips count, since the program may mean any number."""
    for gamma in declared if all(abs(got - x) > 1e-3 for x in declared) else ():
        slips = [1, gamma**2, 1 - gamma] if is_one_step else [1]
        if 0 < gamma < 1 and any(abs(got - x) < 5e-4 for x in slips):
            return finding("wrong-discount read", place, gamma=gamma, got=f"{got:.4g}")
    return None


def wrong_reach(trial: Trial) -> Finding | None:
    """Do the actions stop at -1 and 1, in a space that is wider?"""
    low, high = trial.setting.body.bounds
    choices = np.array(trial.setting.choices).reshape(-1, 1 + len(low))
    is_up = choices[:, 0] == CHOICE
    if is_up.sum() < 20:
        return None
    down, up = (
        low + (np.median(choices[x, 1:], 0) + 1) / 2 * (high - low) for x in (~is_up, is_up)
    )
    stops = (np.abs((up - down) / 2 - 1) < 0.2) & (np.abs(up + down) < 0.9) & is_wide(low, high)
    if stops.any():
        facts = {"low": f"{low[stops][0]:g}", "high": f"{high[stops][0]:g}"}
        return finding("action-not-scaled read", **facts)
    return None


def is_wide(low: Vector, high: Vector) -> Numbers:
    wide: Numbers = (low <= -1.5) & (high >= 1.5)
    return wide
