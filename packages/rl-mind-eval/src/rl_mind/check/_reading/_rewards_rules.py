"""What the critic's targets and the policy's loss on `Rewards` say."""

from dataclasses import dataclass, field

from .._findings import Place, finding
from .._report import Finding
from .._trial import Trial
from ._credit import SURE, Credit, credit_in
from ._reader import Reader, Regression

MOST_ROWS = 4000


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
    if key := reader.sights.fault:
        return Answer(
            bug=finding(key, next((x.place for x in reader.heads.values() if x.acts), None))
        )
    # States that were known only by their signs may have been mistaken.
    if reader.is_lost or not (reader.is_unaltered or reader.sights.are_current):
        return Answer(is_open=not reader.is_lost and trial.updates.total < 100)
    answer = Answer()
    _judge_critics(answer, trial, reader)
    _judge_policy(answer, trial, reader)
    return answer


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
