"""Training on one task for ever longer, until the answers are right or a suspicion holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from rl_mind._common import derive_seed

from ._findings import finding
from ._inside import Watch
from ._probe import Probe
from ._report import Finding
from ._trial import Program, Trial

RUNS = 4
"""The most trials for one task. Each has twice the steps of the one before."""
LONGEST_TARGET_PERIOD = 10_000
"""The steps between copies of a target network that are still taken for a choice, not a bug."""


@dataclass(frozen=True)
class Suspicion:
    """What one trial suggests. A slow or unlucky run can suggest much, so it must come again.

    Attributes:
        key: The finding that it would be, or None if the answers are wrong in no known way.
        facts: For the finding's text. `answers` says what came, in words.
        runs: In how many of the latest trials it must come. One between them may differ.
        errors: How far some answers are off. One must stay off, in one direction, in all those
            trials. A learner that is on its way passes through wrong answers, but moves on.
        drift: How much that error may shrink.
    """

    key: str | None
    facts: dict[str, object] = field(default_factory=dict)
    runs: int = 2
    errors: dict[str, float] = field(default_factory=dict)
    drift: float = 0.1


def runs_for_nothing(updates: int) -> int:
    """In how many trials a program must learn nothing at all, given its updates in the last."""
    return 3 if updates >= 3000 else 4


def _confirmed(suspicions: Sequence[Suspicion]) -> Finding | None:
    """The last of `suspicions` as a finding, if those before it bear it out."""
    last = suspicions[-1]
    recent = [each for each in suspicions[-last.runs - 1 :] if each.key == last.key][-last.runs :]
    if last.key is None or len(recent) < last.runs:
        return None
    for answer, error in last.errors.items():
        before = [each.errors.get(answer, 0) for each in recent]
        if all(x * error > 0 for x in before) and abs(before[0]) - abs(error) <= last.drift:
            return finding(last.key, **last.facts)
    return None if last.errors else finding(last.key, **last.facts)


Judge = Callable[[Trial, Watch], Suspicion | None]


@dataclass(frozen=True)
class Outcome:
    """Of all the trials on one task. With neither a finding nor a doubt, the answers were right."""

    last: Trial
    finding: Finding | None = None
    doubt: str | None = None


@dataclass(frozen=True)
class Ladder:
    """The trials of one check. `steps` is the budget of the first on each task."""

    program: Program
    watch: Watch
    seed: int
    steps: int

    def climb(self, task: type[Probe], judge: Judge) -> Outcome:
        suspicions: list[Suspicion] = []
        doubt, may_wait = None, False
        least = first_budget(self.watch, is_script=False)
        for run in range(RUNS):
            steps = self.steps * 2**run
            if run >= 2 and may_wait and self.program.actions == "discrete":
                # Hard copies, which DQN makes, can lie far apart.
                steps = max(steps, LONGEST_TARGET_PERIOD * 5 // 4 * (run - 1))
            trial = self.program.run(task, derive_seed(self.seed, task.__name__, run), steps)
            if len(trial.updates.wrong_copies) > 1:  # One may just bring back the best weights.
                return Outcome(trial, trial.updates.wrong_copies[0])
            if trial.failure:
                if doubt or not trial.may_be_unlucky:
                    return Outcome(trial, trial.failure)
                doubt = f"One run failed, though the others did not. {trial.failure.observed}"
                continue
            suspicion = judge(trial, self.watch)
            if suspicion is None:
                return Outcome(trial, doubt=doubt)
            may_wait |= (suspicion.key or "").startswith("no-bootstrap")
            if suspicion.runs > 1 and steps < least:
                suspicion = replace(suspicion, key=None)  # A right program is wrong this early too.
            suspicions.append(suspicion)
            if found := _confirmed(suspicions):
                if suspicion.runs > 1:
                    proof = f"This held in {suspicion.runs} runs, of up to {steps:,} steps."
                    found = replace(found, observed=f"{found.observed} {proof}")
                return Outcome(trial, found)
        slow = (
            f"After {steps:,} steps, {suspicions[-1].facts['answers']}. The program may only be "
            f"slow or noisy. With `steps={steps}`, a check starts there and goes on for longer."
        )
        return Outcome(trial, doubt=doubt or slow)


def first_budget(watch: Watch, is_script: bool) -> int:
    """Steps for some hundreds of updates, or for about a second's work if that comes first.

    Work is counted in torch calls and not in seconds, so that a check always gives one result.
    """
    if is_script and len(watch.rounds) == 1:
        return 6 * max(watch.steps, 256)
    if len(watch.rounds) < 2:  # Its warm-up or its rollouts are long, or it never learns.
        return 32_768 if watch.steps else 4096
    first, last = watch.rounds[0], watch.rounds[-1]
    steps, rounds = last.steps - first.steps, len(watch.rounds) - 1
    work = last.calls - first.calls + 30 * (last.updates - first.updates) + 2 * steps
    wanted = max(min(600, 150_000 * rounds / work), 6) * steps / rounds
    return 256 * math.ceil((first.steps + max(wanted, 1024)) / 256)
