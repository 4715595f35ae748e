"""The order of a check: a short run seen from inside, two whose targets are read, and longer
ones that are judged by what the program learns."""

import functools
from collections.abc import Sequence
from typing import get_args

from rl_mind._common import UsageError, derive_seed
from rl_mind._shared_core import number_between, whole_number

from ._choices import judge_choices
from ._contract import Actions, Train
from ._findings import finding
from ._inside import Watch
from ._ladder import Ladder, Outcome, first_budget
from ._policy import judge_forks, judge_match
from ._probe import Probe
from ._reading import Reading, read_targets
from ._report import Finding, Report
from ._tasks import Forks, Match, Values
from ._trial import Program, Trial
from ._values import judge_values

# Findings from inside that may be the consequence of a bug that only shows outside.
_MAY_COME_OF = {"wrong-stored-action": "action-not-scaled", "wrong-clip": "wrong-sign"}

_INSIDE = "None of the bugs that show from inside, such as wrong shapes, appeared in a short run."
_ACTIONS = "The policy learns which action suits which state."
_VALUES = "The values follow the rewards, the discount, terminations and time limits."
_FORKS = "The policy weighs a reward now against a later one as the discount says."
_NOT_JUDGED = "The values and the policy were not judged, since"
_THE_REST = "Whatever the program does after about {steps:,} steps, such as testing and saving."
_ONLY_HERE = (
    "The program raised an error on the checker's task, but not in {steps:,} steps of its own "
    "environment. {failure.where} {failure.observed}"
)
_LATER = "Whatever else a bug like this would disturb. Repair it, and check again."


def check(
    train: Train,
    actions: Actions,
    *,
    seed: int = 0,
    steps: int | None = None,
    patience: float = 30.0,
) -> Report:
    """Train a program on tiny tasks whose answers are known, and name its bug if it has one.

    `train` is called several times, in this thread, with its output hidden. Torch's hooks, the
    registry of Gymnasium and the global generators are afterwards as they were.

    Args:
        train: Takes a `Task`, trains from scratch, and returns `Learned`.
        actions: The kind of action space that it takes, `"discrete"` or `"continuous"`.
        seed: Decides the tasks' seeds.
        steps: The budget of the first run on each task. Later ones double it, up to three times.
            By default, it is chosen from how often the program updates.
        patience: After this many seconds without a step of the environment, the program is taken
            to hang, and is stopped.
    """
    program = program_of(train, actions, patience)
    return examine(program, seed, None if steps is None else whole_number("steps", steps, 1))


def examine(program: Program, seed: int, steps: int | None) -> Report:
    """Check a `train` or a script."""
    watch, first, seen = _look_inside(program, seed, steps)
    ladder = Ladder(program, watch, seed, steps or first_budget(watch, program.is_script))
    if seen and seen[0] is first.failure:
        return _failed_run(ladder, first)
    if seen:
        return _failed(seen if first.setting.body.misfit else _with_cause(seen, ladder))
    right = [_INSIDE] if watch.rounds else []
    if misfit := first.setting.body.misfit:
        return Report((), tuple(right), (f"{_NOT_JUDGED} {misfit}.",))
    if program.is_script and not watch.rounds:
        return Report(undecided=(f"{_NOT_JUDGED} no gradient step was seen.",))

    reading = read_targets(program, watch, seed) if watch.rounds else Reading()
    if reading.findings:
        return _failed(reading.findings)
    unchecked = [f"From inside, {each}, which could not be followed." for each in watch.blind_to]
    if program.is_script:
        outcomes = {_ACTIONS: judge_choices(ladder, first, reading, steps)}
    else:
        outcomes = _look_outside(ladder, reading)
    learned = [subject for subject, each in outcomes.items() if not (each.finding or each.doubt)]
    for each in outcomes.values():
        if each.finding:
            is_failure = each.finding is each.last.failure
            return (
                _failed_run(ladder, each.last) if is_failure else _failed([each.finding], learned)
            )
    if _VALUES not in outcomes:  # Learned values say all that the targets do.
        right, unchecked = right + reading.right, unchecked + reading.unchecked
    if program.is_script:
        unchecked.append(_THE_REST.format(steps=outcomes[_ACTIONS].last.taken))
    if not watch.rounds:
        unchecked.append("All that shows only from inside, since no update was seen.")
    doubts = [each.doubt for each in outcomes.values() if each.doubt]
    return Report((), (*right, *learned), tuple(doubts), tuple(unchecked))


def _failed(found: Sequence[Finding], right: Sequence[str] = ()) -> Report:
    return Report(tuple(found), tuple(right), unchecked=(_LATER,))


def _failed_run(ladder: Ladder, trial: Trial) -> Report:
    """A script is blamed for an error only if it also raises one on its real environment."""
    assert trial.failure
    if ladder.program.is_script and trial.may_be_unlucky:
        steps = 2 * trial.taken + 2048
        real = ladder.program.run(Probe, ladder.seed, steps, None, lambda x: x.taken > steps)
        if not real.failure:
            return Report(undecided=(_ONLY_HERE.format(failure=trial.failure, steps=real.taken),))
        return _failed([real.failure])
    return _failed([trial.failure])


def _with_cause(seen: list[Finding], ladder: Ladder) -> list[Finding]:
    if len(seen) > 1 or not (cause := _MAY_COME_OF.get(seen[0].name)):
        return seen
    if ladder.program.is_script:
        outside = read_targets(ladder.program, ladder.watch, ladder.seed).findings
    else:
        outside = list(filter(None, [ladder.climb(Match, judge_match).finding]))
    return [each for each in outside if each.name == cause] or seen


def _look_outside(ladder: Ladder, reading: Reading) -> dict[str, Outcome]:
    """What came of each task that was worth running, with causes before their consequences."""
    judge = functools.partial(judge_values, has_right_targets=reading.is_whole)
    policy = ladder.climb(Match, judge_match)
    has_values = policy.last.values is not None
    if not policy.finding:
        if has_values:
            return {_ACTIONS: policy, _VALUES: ladder.climb(Values, judge)}
        return {_ACTIONS: policy, _FORKS: ladder.climb(Forks, judge_forks)}
    # A policy that is updated, and yet learns nothing, may be following a wrong critic.
    if policy.finding.name == "not-trained" and has_values and not policy.last.is_untrained("act"):
        values = ladder.climb(Values, judge)
        if values.finding:
            return {_VALUES: values}
    return {_ACTIONS: policy}


def program_of(train: Train, actions: Actions, patience: float) -> Program:
    if not callable(train):
        raise TypeError(f"train must be a function that takes a Task, got {train!r}")
    if actions not in get_args(Actions):
        raise ValueError(f"actions must be 'discrete' or 'continuous', got {actions!r}")
    return Program(train, actions, number_between("patience", patience, 0.1))


def _look_inside(
    program: Program, seed: int, steps: int | None
) -> tuple[Watch, Trial, list[Finding]]:
    """Watch the first updates. A program that crashes or hardly updates gets a larger budget."""
    for least in (65_536, 65_536) if program.is_script else (4096, 32_768):
        budget = max(steps or 0, least)
        watch = Watch()

        def enough(trial: Trial, watch: Watch = watch) -> bool:
            if program.is_script:
                return watch.has_seen_enough(1) or trial.taken > trial.steps
            return watch.has_seen_enough(2)  # The second round tells what budget it needs.

        trial = program.run(Match, derive_seed(seed, "inside", budget), budget, watch, enough)
        if program.is_script and not trial.taken and not trial.failure:
            raise UsageError("It steps no Gymnasium environment in its own process.")
        if seen := watch.findings():
            return watch, trial, seen
        if program.is_script:
            if not program.draws_out(trial):
                break
        elif not trial.may_be_unlucky and (trial.failure or watch.has_seen_some):
            break
    if program.is_script and not trial.failure:
        if not trial.updates.has_networks:
            raise UsageError(f"It runs no PyTorch network in its first {trial.taken:,} steps.")
        if trial.updates.has_changed_nothing() and not trial.updates.total:
            return watch, trial, [finding("not-trained never", steps=trial.taken)]
    return watch, trial, [trial.failure] if trial.failure else []
