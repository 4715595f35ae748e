"""Which rewards a step gets the credit for, in the critic's target and in the policy's loss."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._body import MOST_STATES
from .._findings import Place, finding
from .._report import Finding
from .._trial import Trial
from ._reader import Reader, Regression, Rows

SURE = 5
"""The standard errors by which a weight must differ from another."""
MOST_ROWS = 4000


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


@dataclass
class Answer:
    """What a run on `Rewards` has shown so far.

    Attributes:
        critics: The regressions whose targets follow the rewards.
        is_led: Whether the policy is pushed towards what pays, or is that of such a critic.
        bug: One that stands however the program shapes its rewards.
        suspicion: One that stands only if the numbers came of the environment's rewards.
        suspect: The regression or the log-probability that gave those numbers.
        credits: Those of all regressions and log-probabilities.
        is_unpaid: Whether there are targets, none of which follows the rewards.
        is_open: Whether a longer run may tell more.
    """

    critics: dict[Regression, Credit] = field(default_factory=dict)
    is_led: bool = False
    bug: Finding | None = None
    suspicion: Finding | None = None
    suspect: Regression | Place | None = None
    credits: dict[Regression | Place | None, Credit] = field(default_factory=dict)
    is_unpaid: bool = False
    is_open: bool = False


def judge_rewards(trial: Trial, reader: Reader) -> Answer:
    answer = Answer(bug=_stale_observation(reader))
    shown = reader.shown
    is_verified = shown["current"] > 0.8 * shown["all"] and shown["all"] >= 20
    if reader.is_lost or answer.bug or not (reader.is_unaltered or is_verified):
        answer.is_open = not (reader.is_lost or answer.bug) and trial.updates.total < 100
        return answer
    _judge_critics(answer, trial, reader)
    _judge_policy(answer, trial, reader)
    return answer


def _stale_observation(reader: Reader) -> Finding | None:
    shown = reader.shown
    place = next((head.place for head in reader.heads.values() if head.acts), None)
    if max(shown["first"], shown["same"]) > 0.9 * shown["all"] > max(2 * shown["current"], 30):
        return finding("stale-observation", place)
    if shown["last"] > 0.9 * shown["starts"] > 10 and shown["start"] < shown["starts"] / 2:
        return finding("stale-observation reset", place)
    return None


def _judge_critics(answer: Answer, trial: Trial, reader: Reader) -> None:
    regressions = reader.regressions()
    credits = {x: y for x, rows in regressions.items() if (y := credit_in(rows, trial.taken))}
    answer.credits.update(credits.items())
    answer.critics = {x: credit for x, credit in credits.items() if credit.is_right}
    # SAC's first form has a critic whose target is another critic's output, so one right will do.
    for regression, credit in credits.items() if not answer.critics else ():
        rows = regressions[regression]
        if max(abs(x) for _, x in rows) < 2e-3:
            if min(len(rows) / 4, trial.taken) > 200:
                answer.bug = finding("wrong-target read unpaid", regression.place)
        elif credit.is_late or credit.is_negative:
            key = "wrong-target late" if credit.is_late else "wrong-target read negative"
            answer.suspicion, answer.suspect = finding(key, regression.place), regression
    answer.is_open = bool(regressions) and not answer.critics
    is_flat = [abs(x.own) + SURE * x.error < max(x.spread / 4, 0.01) for x in credits.values()]
    answer.is_unpaid = bool(is_flat) and all(is_flat) and not answer.critics
    for regression in answer.critics:
        weights = [x for x, head in reader.heads.items() if head.name in regression.heads]
        if reader.trained_target:
            name = reader.trained_target
            answer.bug = finding("target-not-delayed named", regression.place, name=name)
        elif not any(map(trial.updates.has_trained, weights)):
            answer.is_open = True
            if trial.updates.total > 100:
                answer.bug = finding("not-trained regression", regression.place)


def _judge_policy(answer: Answer, trial: Trial, reader: Reader) -> None:
    has_trained = trial.updates.has_trained
    regressed = {name for regression in reader.regressions() for name in regression.heads}
    if any(len(x) > 1 and head.name in regressed for x, head in reader.heads.items()):
        # An actor that follows a value for each action is not weighted by rewards.
        answer.is_led = bool(answer.critics) and not reader.scored
        return
    for head in reader.heads.values():
        if head.gives_logits and head.shifts[0] > max(head.shifts[1], 20):
            answer.bug = finding("wrong-log-prob", head.place)
    # A gradient that no optimiser follows, such as TRPO's, may be meant to be climbed.
    climbs = [(raises, place) for raises, place, x in reader.climbs if any(map(has_trained, x))]
    if len(climbs) >= 2:
        answer.is_led |= climbs[-1][0] and not answer.is_unpaid
        if not any(raises for raises, _ in climbs):
            answer.bug = finding("wrong-sign critic", climbs[-1][1])
    heads = [x for x in reader.scored if x in reader.heads]
    is_alone = bool(heads) and len(reader.scored) == trial.updates.matrices and not regressed
    scores = reader.scores() if any(map(has_trained, heads or reader.scored)) else {}
    credits = {x: y for x, rows in scores.items() if (y := credit_in(rows, trial.taken))}
    verdicts = {place: _wrong_weights(x, is_alone, trial) for place, x in credits.items()}
    answer.is_led |= "right" in verdicts.values()
    answer.credits.update(credits.items())
    for place, key in verdicts.items():
        if key and not (answer.is_led or answer.suspicion):
            answer.suspicion, answer.suspect = finding(key, place), place
    answer.is_open |= not answer.is_led


def _wrong_weights(credit: Credit, is_alone: bool, trial: Trial) -> str | None:
    """The bug that the weights of log-probabilities show, or "right", or None for neither yet."""
    if credit.is_negative:
        return "wrong-sign weights"
    if credit.is_late:
        return "wrong-target late weights"
    if credit.is_right:
        # With no critic to look ahead, the next reward must count.
        if not is_alone or credit.next > 3 * credit.error:
            return "right"
        is_short_sighted = credit.own / 5 - credit.next > SURE * credit.error
        return "wrong-target own reward" if is_short_sighted else None
    # In long episodes, even right weights are mostly noise.
    is_short = trial.setting.body.terminates and not trial.setting.is_drawn_out
    is_noise = credit.rows >= MOST_ROWS and credit.own - credit.last < 0.07 * credit.spread
    return "wrong-target weights" if is_short and is_noise else None


def explores_more(trial: Trial) -> bool | None:
    """Whether random actions were rare at first and grew frequent, or None if it is too soon.

    All actions have the same value, so a greedy agent takes the first.
    """
    strays = np.array([move != -1 for _, move in trial.setting.choices])
    if len(strays) < 150:
        return None if len(strays) or trial.taken < trial.warm_up + 50 else False
    gaps = np.diff(np.flatnonzero(strays), prepend=-1)
    gaps = gaps[gaps * strays.mean() < 12]  # A far longer one is a greedy evaluation.
    first, _, last = np.array_split(gaps, 3)
    if len(first) >= 8 and first.mean() < 4:
        return False
    errors = np.log(first.mean() / last.mean()) * (len(last) / 2) ** 0.5 if len(last) >= 8 else 0
    if errors > SURE:
        return True
    return None if len(strays) < 1000 or errors > 1.5 else False
