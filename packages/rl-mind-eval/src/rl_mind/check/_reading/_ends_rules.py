"""What the targets on `Ends` say."""

from typing import NamedTuple

import numpy as np

from .._body import Body
from .._findings import Place, finding
from .._report import Finding
from .._trial import Numbers, Trial
from ._ends import (
    BEST,
    BOTH,
    CHOICE,
    CUT,
    FINAL,
    FIRST,
    MIDDLE,
    TERMINATES,
    WORST,
    cuts_in,
    has_played_on,
    wanted_states,
)

Targets = dict[int, Numbers]
"""By state, as multiples of a value of 1."""

ZERO = 0.005
_ENDS = {
    TERMINATES: ("Terminations", "The critic's targets hold no value after a termination."),
    CUT: (
        "Time limits",
        "At a time limit, the critic's target holds the final observation's value.",
    ),
}
_UNREAD = "Terminations and time limits, whose targets could not be read."
_RETURNS = "Time limits, since the targets are whole-episode returns, standardised or clamped."


class Critic(NamedTuple):
    """What is known of the critic before its targets are read.

    Attributes:
        place: Where its loss is.
        discounts: The numbers that the program calls its discount.
        offset: Its mean target, when rewards and values average 0.
        is_greedy: Whether it has a value for each action, and acts on them.
        is_one_step: Whether its targets hold only one reward.
        is_off_policy: Whether it values actions, and has a target network.
    """

    place: Place | None
    discounts: set[float]
    offset: float
    is_greedy: bool
    is_one_step: bool
    is_off_policy: bool


class Verdict(NamedTuple):
    findings: list[Finding]
    right: list[str]
    unchecked: list[str]


def judge_ends(targets: Targets, critic: Critic, trial: Trial) -> Verdict:
    if len(targets.get(MIDDLE, ())) < 8 or FIRST not in targets:
        return Verdict([], [], [_UNREAD])
    targets = {state: x for state, x in targets.items() if state != CUT or cuts_in(trial)}
    value = {state: float(np.quantile(x, 0.5, method="lower")) for state, x in targets.items()}
    bootstraps = max(targets[MIDDLE].max(), value.get(CUT, 0)) > ZERO
    key, state = _wrong_value(value, bootstraps, critic)
    found = [finding(key, critic.place, got=f"{value[state] + 0.0:.2f}")] if key else []
    if abs(value.get(FINAL, 0)) > 0.5 and not has_played_on(trial):
        if np.isclose(targets[FINAL][:, None], targets[FIRST], atol=0.01).any():
            return Verdict([finding("stale-observation read", critic.place)], [], [])
        # It disturbs the targets before it too, but it cannot take their bootstrap away.
        found = found if key == "truncation-as-termination read" else []
        found.append(finding("reset-step-stored read", critic.place))
    if found or not bootstraps:
        return Verdict(found, [], [_RETURNS])
    found += filter(None, [_wrong_discount(targets, critic), _wrong_choice(targets, critic, trial)])
    verdict = Verdict(found, [], [])
    for state, (subject, right) in _ENDS.items():
        if state in value:
            verdict.right.append(right)
        elif state in wanted_states(trial):
            verdict.unchecked.append(f"{subject}, since no such step was learned from.")
        else:
            verdict.unchecked.append(f"{subject}, since the program's episodes have none.")
    return verdict


def _wrong_value(
    value: dict[int, float], bootstraps: bool, critic: Critic
) -> tuple[str | None, int]:
    """The first finding that fits, if any, and the state that shows it."""
    ends = {state: value[state] for state in (CUT, TERMINATES, BOTH) if state in value}
    for state, got in ends.items():
        if abs(got) > 1.5:
            return f"bootstraps-from-next-episode read{' return' if got < 0 else ''}", state
    if value[FIRST] > 4:
        return "wrong-target read own-state", FIRST
    for state, got in ends.items():
        if not -4 * ZERO < got < 1 + ZERO:
            return "wrong-target read", state
    if ends.get(TERMINATES, 0) > 4 * ZERO:
        key = "bootstraps-past-termination read" if bootstraps else "wrong-target read mask"
        return key, TERMINATES
    if ends.get(BOTH, 0) > 4 * ZERO:
        return "bootstraps-past-termination read both", BOTH
    is_cut_off = ends.get(CUT, 0) < ZERO
    if not (critic.is_greedy or -0.1 < value[MIDDLE] < 1.05):
        # In GAE, errors that lack the next value pile up.
        is_lacking = is_cut_off and value[MIDDLE] < -1
        return "no-bootstrap read" if is_lacking else "wrong-target read middle", MIDDLE
    if bootstraps:
        return "truncation-as-termination read" if is_cut_off and CUT in ends else None, CUT
    # Whole-episode returns rightly hold no value, and standardised or clamped ones hide it.
    must = (critic.is_off_policy or critic.is_one_step) and abs(value[FIRST]) > ZERO
    return "no-bootstrap read" if must else None, MIDDLE


def _wrong_choice(targets: Targets, critic: Critic, trial: Trial) -> Finding | None:
    """Some targets of `MIDDLE` value `CHOICE`."""
    middle, actions = targets[MIDDLE], trial.setting.body.width
    discounts = np.unique(middle[(middle > ZERO) & (middle < 1 + ZERO)].round(5))

    def count(value: float) -> int:
        return int(np.isclose(middle[:, None], value * discounts, rtol=1e-3).any(1).sum())

    # SARSA also values the best action at times, and its expected form weighs all of them.
    if not critic.is_greedy or count(BEST):
        return None
    others = {"mean": (BEST + WORST * (actions - 1)) / actions, "lowest": WORST}
    names = [name for name, value in others.items() if count(value) >= 16]
    return finding("wrong-target read choice", critic.place, which=names[0]) if names else None


def _wrong_discount(targets: Targets, critic: Critic) -> Finding | None:
    """Only the usual slips count, since the program may mean any number."""
    got = float(np.median(targets.get(CUT, np.nan)))
    for gamma in critic.discounts if all(abs(got - x) > 1e-3 for x in critic.discounts) else ():
        slips = [1, gamma**2, 1 - gamma] if critic.is_one_step else [1]
        if 0 < gamma < 1 and any(abs(got - x) < 5e-4 for x in slips):
            is_added = got > gamma and 0.7 < critic.offset / gamma < 1.1
            key = "wrong-target read plus" if is_added else "wrong-discount read"
            return finding(key, critic.place, gamma=gamma, got=f"{got:.4g}")
    return None


def has_wide_actions(body: Body) -> bool:
    """Whether each number of an action goes well beyond the reach of `tanh`."""
    low, high = body.bounds
    return bool(low.max() <= -1.5 and high.min() >= 1.5)


def wrong_reach(trial: Trial) -> Finding | None:
    """Do the actions stop at -1 and 1? Half the gap is free of any bias in their noise."""
    if not has_wide_actions(trial.setting.body):
        return None
    low, high = trial.setting.body.bounds
    choices = np.array(trial.setting.choices).reshape(-1, 1 + len(low))
    is_up, actions = choices[:, 0] == CHOICE, low + (choices[:, 1:] + 1) / 2 * (high - low)
    if min(is_up.sum(), (~is_up).sum()) < 15:
        return None
    down, up = np.median(actions[~is_up], 0), np.median(actions[is_up], 0)
    if ((np.abs((up - down) / 2 - 1) < 0.2) & (np.abs(up + down) < 0.9)).all():
        return finding("action-not-scaled read", low=f"{low[0]:g}", high=f"{high[0]:g}")
    return None
