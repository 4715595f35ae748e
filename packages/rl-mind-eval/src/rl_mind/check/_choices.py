"""Judging a script's policy, which cannot be asked, from the actions that it takes on `Match`."""

import numpy as np

from rl_mind._common import derive_seed

from ._findings import finding
from ._ladder import LONGEST_TARGET_PERIOD, Ladder, Outcome
from ._reading import Reading
from ._report import Finding
from ._tasks import Match
from ._trial import Trial

SURE = 4
"""The standard errors by which the actions must lean to one side."""

_OWN_REWARDS = (
    "The policy was not judged, since the program does not learn from the environment's rewards. "
    "It may make its own, or leave them out of its target."
)
_NO_ACTIONS = (
    "The policy was not judged, since a network chose hardly any of the actions. If that is "
    "because of a long warm-up, shorten it, or give the check more `--steps`."
)
_SLOW = (
    "After {steps:,} steps, the actions did not suit the states of a small task. The program may "
    "only be slow: `--steps` gives it longer."
)


def leaning(trial: Trial) -> int | None:
    """1 if the late actions suit every state, -1 if they suit none, and None if they are few."""
    choices = trial.setting.choices
    late = np.array(choices[max(len(choices) // 2, len(choices) - 2048) :])
    if len(late) < 64 or len(np.unique(late[:, 0])) < 4:
        return None
    states = late[:, 0].astype(int)
    moves = late[:, 1:] - late[:, 1:].mean(0)
    fits = (moves * np.sign(Match.best(trial.setting.body))[states]).mean(1)
    by_state = np.bincount(states, fits) / np.bincount(states)
    is_sure = abs(fits.mean()) > max(SURE * fits.std() / len(fits) ** 0.5, 0.03)
    return int(np.sign(fits.mean())) if is_sure and (by_state / fits.mean() > 0.3).all() else 0


def _waits_for_target(trial: Trial) -> bool:
    return trial.updates.has_still_target((1, trial.setting.body.width))


def _target_period(trial: Trial) -> int:
    """Hard copies, which DQN makes, can lie far apart."""
    return LONGEST_TARGET_PERIOD * 5 // 4 if trial.setting.body.discrete else 2000


def is_settled(trial: Trial) -> bool:
    """Whether the policy has been seen to learn, and any target network to follow."""
    return trial.updates.total >= 60 and leaning(trial) == 1 and not _waits_for_target(trial)


def judge_choices(ladder: Ladder, first: Trial, reading: Reading, steps: int | None) -> Outcome:
    """Untrained weights may lean the right way by chance, but not also in a mirrored run.

    Args:
        ladder: Gives the program, the seed and the budget.
        first: A run that has been made already.
        reading: If the policy is known to be pushed towards what pays, one run will do.
        steps: The budget that the user gave.
    """
    is_led, is_wanted = reading.is_led, not reading.has_own_rewards

    def enough(trial: Trial) -> bool:
        if len(trial.updates.wrong_copies) > 1 or is_settled(trial):
            return True
        if _waits_for_target(trial):
            return trial.setting.past_warm_up > max(_target_period(trial), steps or 0)
        has_updated = trial.updates.total >= 60
        is_opposed = trial.updates.total > 400 and leaning(trial) == -1
        return is_opposed or (trial.taken >= 2 * ladder.steps if is_wanted else has_updated)

    def run(is_mirrored: bool) -> Trial:
        seed = derive_seed(ladder.seed, "choices", int(is_mirrored))
        budget = max(65_536, ladder.steps)
        trial = ladder.program.run(Match, seed, budget, None, enough, is_mirrored=is_mirrored)
        return run(is_mirrored) if ladder.program.draws_out(trial) else trial

    trial = first if is_settled(first) else run(is_mirrored=False)
    if bug := _bug_in(trial):
        return Outcome(trial, bug)
    if not is_wanted or (lean := leaning(trial)) is None:
        return Outcome(trial, doubt=_NO_ACTIONS if is_wanted else _OWN_REWARDS)
    if lean == 0 and not is_led and trial.updates.has_still_actor(trial.setting.body.width):
        return Outcome(trial, finding("not-trained choices", total=trial.updates.total))
    if lean == -1 or (lean == 1 and not is_led):
        trial = run(is_mirrored=True)
        if bug := _bug_in(trial):
            return Outcome(trial, bug)
        lean = lean if leaning(trial) == lean else 0
    if lean == -1:
        return Outcome(trial, finding("wrong-sign choices"))
    return Outcome(trial, doubt=None if lean else _SLOW.format(steps=trial.taken))


def _bug_in(trial: Trial) -> Finding | None:
    """One that a run shows, whatever the policy did."""
    if len(trial.updates.wrong_copies) > 1:
        return trial.updates.wrong_copies[0]
    if trial.failure:
        return trial.failure
    if _waits_for_target(trial):
        return finding("no-bootstrap still", steps=trial.setting.past_warm_up)
    if trial.updates.matrices > 100:
        return finding("not-trained anew", matrices=trial.updates.matrices)
    return None
