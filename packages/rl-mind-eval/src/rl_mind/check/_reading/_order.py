"""The runs in which targets are read: first for the rewards in them, then for the values."""

from dataclasses import dataclass, field

import numpy as np

from .._body import Body
from .._findings import finding
from .._inside import Watch
from .._report import Finding
from .._trial import Numbers, Program, Trial
from ._acting import explores_more
from ._ends import CUT, MIDDLE, UNIT, Ends, cuts_in, planted_actions, planted_values, wanted_states
from ._ends_rules import Critic, Targets, has_wide_actions, judge_ends, wrong_reach
from ._reader import Head, Reader
from ._rewards import Rewards, plant_names
from ._rewards_rules import MOST_ROWS, Answer, judge_rewards

_REWARDS = "The critic's targets hold each step's own reward, and no earlier one."
_LED = "The policy is pushed towards the actions that pay."
_NO_CRITIC = (
    "Values, terminations and time limits, since no critic was seen to learn from the rewards. "
    "One that is distributional, noisy, an ensemble or fed stacked frames cannot be read."
)


@dataclass
class Reading:
    """What the targets showed.

    Attributes:
        is_led: Whether the policy is pushed towards what pays.
        has_own_rewards: Whether the program learns from rewards that are not the environment's.
        is_whole: Whether the critic's targets were read at every kind of end.
    """

    findings: list[Finding] = field(default_factory=list)
    right: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    is_led: bool = False
    has_own_rewards: bool = False
    is_whole: bool = False


def read_targets(program: Program, watch: Watch, seed: int) -> Reading:
    """All runs have one seed, so that a head is known again by its first weights."""
    trial, reader, answer = _run_rewards(program, watch, seed)
    if _is_greedy(reader, answer, watch) and explores_more(trial):
        answer.bug = answer.bug or finding("wrong-exploration read")
    is_own = bool(
        answer.suspicion and not answer.bug and _comes_unpaid(program, seed, trial, answer)
    )
    bug = answer.bug or (None if is_own else answer.suspicion)
    if bug := bug or _own_failure(program, seed, trial):
        return Reading([bug])
    reading = Reading(
        right=[_REWARDS] * bool(answer.critics) + [_LED] * answer.is_led,
        unchecked=[] if answer.critics else [_NO_CRITIC],
        is_led=answer.is_led,
        has_own_rewards=(is_own or answer.is_unpaid) and not (answer.critics or answer.is_led),
    )
    if not (answer.critics or has_wide_actions(trial.setting.body)):
        return reading
    trial, targets = _run_ends(program, seed, trial, reader, answer)
    if trial.failure:
        return Reading([trial.failure])
    reading.findings += filter(None, [wrong_reach(trial)])
    if answer.critics:
        verdict = judge_ends(targets, _critic(reader, answer, watch), trial)
        reading.findings += verdict.findings
        reading.right += verdict.right
        reading.unchecked += verdict.unchecked
        reading.is_whole = not verdict.unchecked
    return reading


def _run_rewards(program: Program, watch: Watch, seed: int) -> tuple[Trial, Reader, Answer]:
    reader = Reader(plant_names)

    def enough(trial: Trial) -> bool:
        answer, updates = judge_rewards(trial, reader), trial.updates.total
        if answer.bug or answer.suspicion or trial.taken >= trial.steps:
            return True
        if _is_greedy(reader, answer, watch) and explores_more(trial) is None:
            return False
        if reader.sights.may_be_stale:
            return False
        if answer.is_open:
            return (updates > 200 and not reader.scores()) or min(trial.taken, updates) > MOST_ROWS
        # The policy's updates may come before the critic's.
        return bool(answer.critics) or trial.setting.past_warm_up > 0

    trial = program.run(Rewards, seed, watch.rounds[0].steps + 2 * MOST_ROWS, reader, enough)
    if program.draws_out(trial):
        return _run_rewards(program, watch, seed)
    return trial, reader, judge_rewards(trial, reader)


def _comes_unpaid(program: Program, seed: int, paid: Trial, answer: Answer) -> bool:
    """Does the same show with no rewards at all? Then the program made it from the states."""
    reader = Reader(plant_names)

    def enough(trial: Trial) -> bool:
        return trial.taken >= paid.taken and trial.updates.total >= 1.2 * paid.updates.total

    trial = program.run(Rewards, seed, paid.steps, reader, enough, pays=0.0)
    unpaid = judge_rewards(trial, reader)
    credit, signal = unpaid.credits.get(answer.suspect), answer.credits[answer.suspect].signal
    is_as_strong = credit is not None and credit.signal - 3 * credit.error > signal / 2
    return is_as_strong or unpaid.suspicion == answer.suspicion


def _is_greedy(reader: Reader, answer: Answer, watch: Watch) -> bool:
    """Whether the program acts on a value for each action."""
    names = {name for regression in answer.critics for name in regression.heads}
    has_values = any(len(x) > 1 and head.name in names for x, head in reader.heads.items())
    return has_values and not watch.draws_actions


def _critic(reader: Reader, answer: Answer, watch: Watch) -> Critic:
    regression, credit = next(iter(answer.critics.items()))
    is_greedy = _is_greedy(reader, answer, watch)
    has_target = any(not (head.acts or head.learns) for head in reader.heads.values())
    return Critic(
        regression.place,
        reader.discounts or set(),
        credit.offset,
        is_greedy,
        is_one_step=abs(credit.next) + 3 * credit.error < credit.own / 10,
        is_off_policy=has_target and (is_greedy or bool(reader.climbs)),
    )


def _run_ends(
    program: Program, seed: int, before: Trial, known: Reader, answer: Answer
) -> tuple[Trial, Targets]:
    body, names = before.setting.body, {head.name for head in known.heads.values()}
    regressed = {name for regression in known.regressions() for name in regression.heads}
    actors = {head.name for head in known.heads.values() if head.acts or head.learns} - regressed
    updates_before_cut = 0

    def plant(head: Head, width: int, body: Body) -> Numbers | None:
        if head.name in actors:
            return None if body.discrete else planted_actions(width)
        return planted_values(width) if answer.critics and head.name in names else None

    def targets() -> Targets:
        rows = [row for x, rows in reader.targets.items() if x in answer.critics for row in rows]
        states, numbers = np.array([] if reader.is_lost else rows).reshape(-1, 2).T
        return {int(x): numbers[states == x] / UNIT for x in np.unique(states)}

    def enough(trial: Trial) -> bool:
        nonlocal updates_before_cut
        is_waiting = CUT in wanted_states(trial) and not cuts_in(trial)
        if is_waiting:
            updates_before_cut = trial.updates.total
        if trial.taken >= trial.steps or trial.updates.total > updates_before_cut + 800:
            return True
        choices = len(trial.setting.choices)
        if (
            has_wide_actions(body)
            and choices < 150
            and (choices or trial.setting.past_warm_up < 20)
        ):
            return False
        if not answer.critics:
            return True
        read = targets()
        has_all = all(len(read.get(x, ())) >= 2 for x in wanted_states(trial))
        return has_all and not is_waiting and len(read[MIDDLE]) >= 200

    reader = Reader(plant)
    steps = before.steps + 2 * min(body.limit or 500, 2000) * len(before.setting.envs)
    trial = program.run(Ends, seed, steps, reader, enough)
    trial.failure = _own_failure(program, seed, trial)
    return trial, targets()


def _own_failure(program: Program, seed: int, trial: Trial) -> Finding | None:
    """A failure is the program's own only if it also comes with real rewards and values."""
    if not trial.failure:
        return None
    task, steps, pays = trial.setting.task, trial.steps, trial.setting.body.reward
    plain = program.run(
        task, seed, steps, None, lambda x: x.taken > trial.taken + 64, pays=pays
    ).failure
    return plain if plain and plain.name != "not-finite" else None
