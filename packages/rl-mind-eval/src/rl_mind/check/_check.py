"""The order of a check: a short run seen from inside, then longer ones judged from outside."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

from rl_mind.experiment import derive_seed
from rl_mind.support import number_between, whole_number

from ._contract import Actions, Train
from ._findings import finding
from ._inside import Watch
from ._policy import judge_forks, judge_match
from ._report import Finding, Report
from ._tasks import Forks, Match, Probe, Values
from ._trial import Program, Trial
from ._values import judge_values
from ._verdicts import Suspicion, confirmed

RUNS = 4
"""The most trials for one task. Each has twice the steps of the one before."""
LONGEST_TARGET_PERIOD = 10_000
"""The steps between copies of a target network that are still taken for a choice, not a bug."""

Judge = Callable[[Trial, Watch], Suspicion | None]

_INSIDE = "Shapes, gradients, entropy and target networks, as far as a short run shows them."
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
    blind = tuple(
        f"From inside, {subject}: they could not be followed." for subject in watch.blind_to
    )
    # A critic that is fed two scales may only be a policy that is not scaled, which shows outside.
    if any(each.name != "wrong-stored-action" for each in seen):
        return Report(tuple(seen), unchecked=(*blind, _LATER))

    ladder = _Ladder(program, watch, seed, steps or _first_budget(watch))
    policy = ladder.climb(Match, judge_match)
    if seen and not (policy.finding and policy.finding.name == "action-not-scaled"):
        return Report(tuple(seen), unchecked=(*blind, _LATER))
    outcomes = {_ACTIONS: policy}
    # A policy that learns nothing may be the victim of wrong values.
    if not policy.finding or (policy.finding.name == "not-trained" and policy.trial.updates.total):
        if policy.trial.values is not None:
            values = ladder.climb(Values, judge_values)
            is_cause = not policy.finding or (
                values.finding and values.finding.name != "not-trained"
            )
            outcomes = {_VALUES: values, **outcomes} if is_cause else outcomes
        elif not policy.finding:
            outcomes[_FORKS] = ladder.climb(Forks, judge_forks)

    findings = [each.finding for each in outcomes.values() if each.finding][:1]
    checked = [subject for subject, each in outcomes.items() if not (each.finding or each.doubt)]
    doubts = [each.doubt for each in outcomes.values() if each.doubt and not findings]
    unchecked = [*blind, *[_NO_VALUE] * (_FORKS in outcomes), *[_LATER] * bool(findings)]
    inside = [_INSIDE] * bool(watch.rounds and not findings)
    if not watch.rounds and not findings:
        unchecked.insert(0, "All that shows only from inside, since no backward pass was seen.")
    return Report(tuple(findings), (*inside, *checked), tuple(doubts), tuple(unchecked))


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
        if trial.failure and trial.failure.name not in ("crash", "not-finite"):
            break
        if not trial.failure and watch.has_seen_some:
            break
    return watch, [trial.failure] if trial.failure else []


def _first_budget(watch: Watch) -> int:
    """Steps for some hundreds of updates, or for about a second's work if that comes first.

    Work is counted in torch calls and not in seconds, so that a check always gives one result.
    """
    if len(watch.rounds) < 2:
        return 4096
    first, last = watch.rounds[0], watch.rounds[-1]
    steps, rounds = last.steps - first.steps, len(watch.rounds) - 1
    work = last.calls - first.calls + 30 * (last.updates - first.updates) + 2 * steps
    wanted = max(min(600, 150_000 * rounds / work), 6) * steps / rounds
    return 256 * math.ceil((first.steps + max(wanted, 1024)) / 256)


@dataclass(frozen=True)
class _Outcome:
    """Of all the trials on one task. With neither a finding nor a doubt, the answers were right."""

    trial: Trial
    finding: Finding | None = None
    doubt: str | None = None


@dataclass(frozen=True)
class _Ladder:
    program: Program
    watch: Watch
    seed: int
    steps: int

    def climb(self, task: type[Probe], judge: Judge) -> _Outcome:
        """Train ever longer, on new seeds, until the answers are right or a suspicion holds."""
        suspicions: list[Suspicion] = []
        failures: list[Finding] = []
        for run in range(RUNS):
            steps = self.steps * 2**run
            if run >= 2 and self._may_wait_for_a_copy(suspicions):
                steps = max(steps, LONGEST_TARGET_PERIOD * 5 // 4)
            trial = self.program.run(task, derive_seed(self.seed, task.__name__, run), steps)
            # A single one may bring back the best weights.
            if len(trial.updates.wrong_copies) > 1:
                return _Outcome(trial, trial.updates.wrong_copies[0])
            if trial.failure:
                # A right program can be unlucky once, or find a budget too small.
                if failures or trial.failure.name not in ("crash", "not-finite"):
                    return _Outcome(trial, trial.failure)
                failures.append(trial.failure)
                continue
            suspicion = judge(trial, self.watch)
            if suspicion is None:
                doubt = (
                    f"One run failed, and a longer one did not. {failures[0].observed}"
                    if failures
                    else None
                )
                return _Outcome(trial, doubt=doubt)
            suspicions.append(suspicion)
            if found := confirmed(suspicions):
                runs = f" This held in {suspicion.runs} runs, of up to {steps:,} steps."
                return _Outcome(
                    trial, replace(found, observed=found.observed + runs * (suspicion.runs > 1))
                )
        return _Outcome(
            trial,
            doubt=f"After {steps:,} steps, {suspicions[-1].facts['answers']}. The program may "
            f"only be slow or noisy. To give it longer, check again with `steps={steps}`.",
        )

    def _may_wait_for_a_copy(self, suspicions: list[Suspicion]) -> bool:
        """Hard copies, which DQN makes, can lie far apart."""
        keys = [each.key or "" for each in suspicions[-1:]]
        return self.program.actions == "discrete" and any(
            x.startswith("no-bootstrap") for x in keys
        )
