"""Reading the values that a program learned on `Values`."""

from dataclasses import replace

import numpy as np

from ._inside import Watch
from ._ladder import Suspicion, runs_for_nothing
from ._probe import GAMMA
from ._tasks import Values
from ._trial import Trial

TOLERANCE = 0.15

# Each state's value, as a share of a reward of 1, and how a finding calls it.
RIGHT = {
    "prize": (1, "a state that pays 1 and ends the episode"),
    "pays first": (1, "a state that pays 1 and leads to one that pays nothing"),
    "before prize": (GAMMA, "a state that pays nothing and leads to one that pays 1"),
    "cut at prize": (
        GAMMA,
        "a state from which the time limit cuts off a reward of 1, a step later",
    ),
    "after pay": (0, "a last state that pays nothing, after one that paid 1"),
    "after coin": (0, "a last state that pays nothing, after an unforeseen reward of 1"),
    "ends at prize": (0, "a state that pays nothing and ends the episode"),
    "both at prize": (0, "a state that pays nothing, and is both terminated and truncated"),
    "pays at cut": (1, "a state that pays 1, after which the time limit cuts off nothing"),
}

BOOTSTRAPPED = {"pays first", "before prize", "cut at prize", "pays at cut"}


def judge_values(trial: Trial, watch: Watch, has_right_targets: bool) -> Suspicion | None:
    """None if all values are right."""
    suspicion = _suspicion(trial)
    if suspicion and suspicion.key == "wrong-target" and has_right_targets:
        return replace(suspicion, key=None)  # So it is only slow.
    return suspicion


def _suspicion(trial: Trial) -> Suspicion | None:
    assert trial.values is not None
    twins = trial.values.mean(0)[:-1].reshape(-1, 2)
    gaps = dict(zip(Values.TWINS, (twins[:, 0] - twins[:, 1]) / 2, strict=True))
    unit = gaps["unit"]
    if _is_paid_late(gaps):
        return Suspicion("wrong-target late", {"answers": "its values followed earlier rewards"})
    if unit <= 0 or max(abs(gaps[x]) for x in RIGHT if x not in BOOTSTRAPPED) > 4 * unit:
        return _unrelated(trial)
    value = {state: float(gaps[state] / unit) for state in RIGHT}
    errors = {state: value[state] - right for state, (right, _) in RIGHT.items()}
    wrong = {state for state, error in errors.items() if abs(error) > TOLERANCE}
    if not wrong:
        return None
    if wrong <= BOOTSTRAPPED and trial.updates.has_still_target():
        # They hold whatever the untrained target says, which changes with the seed.
        state = max(wrong, key=lambda x: abs(errors[x]))
        return replace(_about("no-bootstrap", state, value, runs=3), errors={})
    offset = abs(twins[Values.TWINS.index("unit")].mean() / unit)
    if suspicion := _known_pattern(value, wrong, offset):
        return suspicion
    likeness = np.corrcoef([*value.values()], [right for right, _ in RIGHT.values()])[0, 1]
    if len(wrong) > 4 and likeness < 0.5:
        return _unrelated(trial)
    noise = np.median(np.abs([*errors.values()]))
    clear = {x: errors[x] for x in RIGHT if x in wrong and abs(errors[x]) > min(3 * noise, 0.5)}
    worst = max(errors, key=lambda x: abs(errors[x]))
    suspicion = _about("wrong-target", worst, value, runs=3)
    return replace(suspicion, errors=clear) if clear else replace(suspicion, key=None)


def _is_paid_late(gaps: dict[str, float]) -> bool:
    """Are the two states that follow a reward worth much the same, and more than those that pay?"""
    low, high = sorted([gaps["after pay"], gaps["after coin"]])
    return low > max(0.75 * high, 2 * abs(gaps["unit"]), 2 * abs(gaps["prize"]))


def _known_pattern(value: dict[str, float], wrong: set[str], offset: float) -> Suspicion | None:
    def near(state: str, number: float) -> bool:
        return abs(value[state] - number) <= TOLERANCE

    discount = value["before prize"]
    if near("cut at prize", 0) and value["pays at cut"] > 1.5:
        return _about("wrong-target own-state", "pays at cut", value, drift=1)
    if value["prize"] < 0.75 and near("pays first", 1) and near("after pay", 0):
        return _about("reset-step-stored", "prize", value, runs=3, drift=0.2)
    is_right_within_episodes = not wrong & {"prize", "after coin", "before prize"}
    for state in ("after pay", "pays at cut"):
        if is_right_within_episodes and value[state] < RIGHT[state][0] - 0.2:
            return _about("bootstraps-from-next-episode return", state, value, drift=0.2)
    if wrong & {"prize", "pays first"}:
        return None
    if near("before prize", 0) and near("cut at prize", 0):
        return _about("no-bootstrap", "before prize", value, runs=3, drift=0.05)
    if "before prize" in wrong:
        is_alike = near("cut at prize", discount) or near("cut at prize", 0)
        if discount < 0 or offset > 0.3 or not is_alike:
            return None
        # A low one may be a slow target network that is catching up.
        runs, drift = (2, 0.15) if discount > GAMMA else (3, 0.06)
        return _about("wrong-discount", "before prize", value, runs, drift)
    # The rest are bugs at an episode's end. If other states are off too, it may all be noise.
    if any(abs(value[x] - RIGHT[x][0]) > 0.2 for x in RIGHT if not x.endswith(" at prize")):
        return None
    if value["ends at prize"] > 0.3:
        return _about("bootstraps-past-termination", "ends at prize", value, drift=0.25)
    if value["both at prize"] > 0.3:
        return _about("bootstraps-past-termination both", "both at prize", value, drift=0.25)
    if value["cut at prize"] < -0.25:
        return _about("bootstraps-from-next-episode", "cut at prize", value, drift=0.25)
    if near("cut at prize", 0):
        return _about("truncation-as-termination", "cut at prize", value, drift=0.15)
    return None


def _about(
    key: str, state: str, value: dict[str, float], runs: int = 2, drift: float = 0.1
) -> Suspicion:
    right, words = RIGHT[state]
    got = f"{round(value[state], 2) + 0.0:.2f}"
    facts: dict[str, object] = {"state": words, "right": right, "got": got}
    facts["answers"] = f"a value that should be {right} was {got}"
    return Suspicion(key, facts, runs, {state: value[state] - right}, drift)


def _unrelated(trial: Trial) -> Suspicion:
    facts: dict[str, object] = {"answers": "its values did not follow the rewards"}
    if trial.is_untrained("value"):
        return Suspicion("not-trained critic", facts, runs=3)
    return Suspicion("wrong-target unrelated", facts, runs=runs_for_nothing(trial.updates.total))
