"""The order of a check: a short run seen from inside, then longer ones judged from outside."""

from typing import get_args

from rl_mind._common import derive_seed
from rl_mind._shared_core import number_between, whole_number

from ._contract import Actions, Train
from ._inside import Watch
from ._ladder import Ladder, Outcome, first_budget
from ._policy import judge_forks, judge_match
from ._report import Finding, Report
from ._tasks import Forks, Match, Values
from ._trial import Program
from ._values import judge_values

# Findings from inside that may be the consequence of a bug that only shows outside.
_MAY_COME_OF = {"wrong-stored-action": "action-not-scaled", "wrong-clip": "wrong-sign"}

_INSIDE = "None of the bugs that show from inside, such as wrong shapes, appeared in a short run."
_ACTIONS = "The policy learns which action suits which state."
_VALUES = "The values follow the rewards, the discount, terminations and time limits."
_FORKS = "The policy weighs a reward now against a later one as the discount says."
_NO_VALUE = "Values, terminations and time limits, since `Learned` has no `value`."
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
    steps = None if steps is None else whole_number("steps", steps, 1)

    watch, seen = _look_inside(program, seed, steps)
    ladder = Ladder(program, watch, seed, steps or first_budget(watch))
    if len(seen) == 1 and (cause := _MAY_COME_OF.get(seen[0].name)):
        outside = ladder.climb(Match, judge_match).finding
        seen = [outside] if outside and outside.name == cause else seen
    if seen:
        return Report(tuple(seen), unchecked=(_LATER,))

    outcomes = _look_outside(ladder)
    right = [subject for subject, each in outcomes.items() if not (each.finding or each.doubt)]
    if findings := [each.finding for each in outcomes.values() if each.finding]:
        return Report((findings[0],), tuple(right), unchecked=(_LATER,))
    doubts = tuple(each.doubt for each in outcomes.values() if each.doubt)
    unchecked = [f"From inside, {each}, which could not be followed." for each in watch.blind_to]
    if watch.rounds:
        right.insert(0, _INSIDE)
    else:
        unchecked.append("All that shows only from inside, since no update was seen.")
    if _VALUES not in outcomes:
        unchecked.append(_NO_VALUE)
    return Report((), tuple(right), doubts, tuple(unchecked))


def _look_outside(ladder: Ladder) -> dict[str, Outcome]:
    """What came of each task that was worth running, with causes before their consequences."""
    policy = ladder.climb(Match, judge_match)
    has_values = policy.last.values is not None
    if not policy.finding:
        if has_values:
            return {_ACTIONS: policy, _VALUES: ladder.climb(Values, judge_values)}
        return {_ACTIONS: policy, _FORKS: ladder.climb(Forks, judge_forks)}
    # A policy that is updated, and yet learns nothing, may be following a wrong critic.
    if policy.finding.name == "not-trained" and has_values and not policy.last.is_untrained("act"):
        values = ladder.climb(Values, judge_values)
        if values.finding:
            return {_VALUES: values}
    return {_ACTIONS: policy}


def program_of(train: Train, actions: Actions, patience: float) -> Program:
    if not callable(train):
        raise TypeError(f"train must be a function that takes a Task, got {train!r}")
    if actions not in get_args(Actions):
        raise ValueError(f"actions must be 'discrete' or 'continuous', got {actions!r}")
    return Program(train, actions, number_between("patience", patience, 0.1))


def _look_inside(program: Program, seed: int, steps: int | None) -> tuple[Watch, list[Finding]]:
    """Watch the first updates. A program that crashes or hardly updates gets a larger budget."""
    for budget in (steps or 4096, 8 * (steps or 4096)):
        watch = Watch()
        trial = program.run(Match, derive_seed(seed, "inside", budget), budget, watch)
        if seen := watch.findings():
            return watch, seen
        if not trial.may_be_unlucky and (trial.failure or watch.has_seen_some):
            break
    return watch, [trial.failure] if trial.failure else []
