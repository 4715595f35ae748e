"""Training on one task for ever longer, until the answers are right or a suspicion holds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from rl_mind._common import derive_seed

from ._inside import Watch
from ._report import Finding
from ._tasks import Probe
from ._trial import Program, Trial
from ._verdicts import Suspicion, confirmed

RUNS = 4
"""The most trials for one task. Each has twice the steps of the one before."""
LONGEST_TARGET_PERIOD = 10_000
"""The steps between copies of a target network that are still taken for a choice, not a bug."""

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
        doubt = None
        for run in range(RUNS):
            steps = self.steps * 2**run
            if run >= 2 and self._may_wait_for_a_copy(suspicions):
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
            suspicions.append(suspicion)
            if found := confirmed(suspicions):
                if suspicion.runs > 1:
                    proof = f"This held in {suspicion.runs} runs, of up to {steps:,} steps."
                    found = replace(found, observed=f"{found.observed} {proof}")
                return Outcome(trial, found)
        slow = (
            f"After {steps:,} steps, {suspicions[-1].facts['answers']}. The program may only be "
            f"slow or noisy. With `steps={steps}`, a check starts there and goes on for longer."
        )
        return Outcome(trial, doubt=doubt or slow)

    def _may_wait_for_a_copy(self, suspicions: list[Suspicion]) -> bool:
        """Hard copies, which DQN makes, can lie far apart."""
        is_suspected = any((each.key or "").startswith("no-bootstrap") for each in suspicions)
        return is_suspected and self.program.actions == "discrete"


def first_budget(watch: Watch) -> int:
    """Steps for some hundreds of updates, or for about a second's work if that comes first.

    Work is counted in torch calls and not in seconds, so that a check always gives one result.
    """
    if len(watch.rounds) < 2:  # Its warm-up or its rollouts are long, or it never learns.
        return 32_768 if watch.steps else 4096
    first, last = watch.rounds[0], watch.rounds[-1]
    steps, rounds = last.steps - first.steps, len(watch.rounds) - 1
    work = last.calls - first.calls + 30 * (last.updates - first.updates) + 2 * steps
    wanted = max(min(600, 150_000 * rounds / work), 6) * steps / rounds
    return 256 * math.ceil((first.steps + max(wanted, 1024)) / 256)
