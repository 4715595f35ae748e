"""What a program is seen to do as it acts: which observation it uses, and how it explores."""

from collections import Counter

import numpy as np

from .._probe import Probe
from .._trial import Trial
from ._states import States
from ._walk import Walk


class Sights:
    """Compares what the networks are given with what the environments show.

    Attributes:
        counts: How often they were given each of `Walk.sights`, or the "same" as a step before.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._inputs: list[States] = []
        self._stepped: list[dict[str, int | None]] = []
        self._before: dict[int, set[int]] = {}

    def on_input(self, states: States) -> None:
        self._inputs, self._stepped = [*self._inputs[-3:], states], []

    def on_env_step(self, env: Probe) -> None:
        """Parallel environments step in turn, in the order of an input's rows."""
        if not (isinstance(env, Walk) and env.is_asked and self._inputs):
            return
        self._stepped.append(env.sights())
        if fitting := [x for x in self._inputs if len(x) == len(self._stepped)]:
            for row, sights in enumerate(self._stepped):
                given = {x[row] for x in fitting}
                self.counts.update(name for name, x in sights.items() if x is None or x in given)
                self.counts["same"] += "all" in sights and given == self._before.get(row)
                self._before[row] = given
            self._inputs, self._stepped = [], []

    @property
    def are_current(self) -> bool:
        return self.counts["current"] > 0.8 * self.counts["all"] and self.counts["all"] >= 20

    @property
    def may_be_stale(self) -> bool:
        """Whether they seem so, in too few steps to tell."""
        return 2 * self.counts["current"] < self.counts["all"] < 50

    @property
    def fault(self) -> str | None:
        """The key of a finding."""
        seen = self.counts
        if max(seen["first"], seen["same"]) > 0.9 * seen["all"] > max(2 * seen["current"], 30):
            return "stale-observation"
        if seen["last"] > 0.9 * seen["starts"] > 10 and seen["start"] < seen["starts"] / 2:
            return "stale-observation reset"
        return None


def explores_more(trial: Trial) -> bool | None:
    """Whether random actions were rare at first and grew frequent, or None if it is too soon.

    All actions have the same value, so a greedy agent takes the first.
    """
    strays = np.array([move != -1 for _, move in trial.setting.choices])
    if len(strays) < 150:
        return None if len(strays) or trial.setting.past_warm_up < 50 else False
    gaps = np.diff(np.flatnonzero(strays), prepend=-1)
    gaps = gaps[gaps * strays.mean() < 12]  # A far longer one is a greedy evaluation.
    first, _, last = np.array_split(gaps, 3)
    if len(first) >= 8 and first.mean() < 4:
        return False
    errors = np.log(first.mean() / last.mean()) * (len(last) / 2) ** 0.5 if len(last) >= 8 else 0
    if errors > 5:
        return True
    return None if len(strays) < 1000 or errors > 1.5 else False
