"""One call of the program's `train`, which ends whatever the program does."""

import contextlib
import io
import re
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from rl_mind._common import isolated

from ._contract import Actions, Learned, Task, Train
from ._findings import Place, finding, place_in_program
from ._inside import Updates, Watch
from ._report import Finding
from ._tasks import GAMMA, Probe, Setting, registered
from ._watchdog import Stalled, watchdog

Numbers = NDArray[np.float64]
REPEATS = 64


class Stop(BaseException):
    """Ends a trial from inside its environment. `except Exception` does not catch it."""

    def __init__(self, key: str | None = None, **facts: object) -> None:
        self.key, self.facts = key, facts


@dataclass
class Trial:
    """What came of one call.

    Attributes:
        steps: Its budget.
        envs: The environments that it made.
        updates: What its optimisers did.
        failure: Why it gave no answers, if it crashed or had to be stopped.
        moves: `[REPEATS, states, action_dim]`, what `act` gave for the task's states, from -1 to 1.
        values: `[REPEATS, states]`, what `value` gave, if there is one.
        mixes_rows: "act" or "value", if its answer for a state depends on the rest of the batch.
        trained: For "act" and "value", how often the weights behind it were updated.
    """

    steps: int
    envs: list[Probe]
    updates: Updates
    failure: Finding | None = None
    moves: Numbers = field(default_factory=lambda: np.empty(0))
    values: Numbers | None = None
    mixes_rows: str | None = None
    trained: dict[str, int | None] = field(default_factory=dict)

    def is_untrained(self, function: str) -> bool:
        """Whether the weights of "act" or "value" were never updated, or built again and again."""
        updates = self.trained[function]
        is_rebuilt = self.updates.matrices > 100 and (updates or 0) <= self.updates.total / 20
        return updates == 0 or is_rebuilt

    @property
    def may_be_unlucky(self) -> bool:
        """Whether it failed in a way that another seed or a larger budget may cure."""
        return self.failure is not None and self.failure.name in ("crash", "not-finite")


@dataclass
class _Referee:
    """Is told of each step, and raises `Stop` when the trial must end."""

    budget: int
    watch: Watch | None
    until: int
    taken: int = 0
    stops: list[Stop] = field(default_factory=list)

    def on_step(self, env: Probe) -> None:
        if stop := Stop() if self.stops else self._reason(env):
            self.stops.append(stop)
            raise stop

    def _reason(self, env: Probe) -> Stop | None:
        self.taken += 1
        if env.steps_past_the_end > 50:
            return Stop("missing-reset")
        # With room for evaluations, and for a last rollout that overshoots.
        if env.steps > 3 * self.budget + 8192 or self.taken > 8 * self.budget + 131_072:
            return Stop("ignores-budget", budget=self.budget, taken=self.taken)
        has_seen_enough = self.watch and self.watch.has_seen_enough(self.taken)
        return Stop() if has_seen_enough or self.taken == self.until else None


@dataclass(frozen=True)
class Program:
    """A `train` under test."""

    train: Train
    actions: Actions
    patience: float

    def run(
        self, task: type[Probe], seed: int, steps: int, watch: Watch | None = None, until: int = 0
    ) -> Trial:
        """Train on `task`, and ask about its states.

        Training ends early, with no answers, when `watch` has seen enough or at step `until`.
        """
        referee, updates = _Referee(steps, watch, until), Updates()
        setting = Setting(self.actions, seed, referee.on_step)
        trial = Trial(steps, setting.envs, updates)

        def progress() -> int | None:
            """Updates count too, up to a point, for a program that learns after collecting."""
            if len(referee.stops) > 100:  # The program swallows them.
                return None
            return referee.taken + min(updates.total, 2 * steps)

        learned = None
        try:
            with _undisturbed(seed), registered(task, setting) as name, updates.counted():
                watching = watch.watching() if watch else contextlib.nullcontext()
                with watching, watchdog(progress, self.patience):
                    learned = self.train(Task(name, seed, steps, GAMMA))
                if not referee.stops:
                    with watchdog(progress, self.patience):
                        self._question(learned, task, trial)
        except Stop as stop:
            referee.stops.append(stop)
        except Stalled as stall:
            trial.failure = finding("hang", _place(stall), seconds=self.patience)
        except (Exception, SystemExit) as error:
            is_elsewhere = learned and not setting.envs and isinstance(error, RuntimeError)
            trial.failure = finding("crash env") if is_elsewhere else _crash(error)
        for first in referee.stops[:1]:  # Whatever the program then made of it.
            trial.failure = finding(first.key, _place(first), **first.facts) if first.key else None
        return trial

    def _question(self, learned: Learned, task: type[Probe], trial: Trial) -> None:
        if not isinstance(learned, Learned):
            raise Stop("crash result", kind=type(learned).__name__)
        states = torch.tensor(task.ROWS)

        def act(obs: torch.Tensor) -> Numbers:
            actions = learned.act(obs.clone())
            try:
                return np.array(task.moves(_numbers(actions), self.actions == "discrete", len(obs)))
            except (TypeError, ValueError) as error:
                kind = type(actions).__name__
                raise Stop("crash act", rows=len(obs), kind=kind, error=error) from None

        def value(obs: torch.Tensor) -> Numbers:
            assert learned.value is not None
            values = _numbers(learned.value(obs.clone()))
            if values.size != len(obs):
                raise Stop("crash value", rows=len(obs), shape=list(values.shape))
            if not np.isfinite(values).all():
                raise FloatingPointError("a value is NaN or infinite")
            return values.reshape(-1)

        questions = {"act": act} | ({} if learned.value is None else {"value": value})
        with torch.no_grad():
            answers = {
                name: np.stack([ask(states) for _ in range(REPEATS)])
                for name, ask in questions.items()
            }
            trial.moves, trial.values = answers["act"], answers.get("value")
            trial.trained = trial.updates.behind(questions, states)
            for name, ask in questions.items():
                if _mixes_rows(ask, states, answers[name]):
                    trial.mixes_rows = name


def _numbers(answer: object) -> Numbers:
    if isinstance(answer, torch.Tensor):
        answer = answer.detach().cpu().double()
    return np.asarray(answer, np.float64)


def _mixes_rows(
    ask: Callable[[torch.Tensor], Numbers], states: torch.Tensor, answers: Numbers
) -> bool:
    """Whether each state gets another answer among copies of itself than among the others."""
    alone = np.array([[ask(x.expand_as(states))[0] for x in states] for _ in range(8)])
    if np.ptp(answers, axis=0).any() or np.ptp(alone, axis=0).any():
        return False  # The answers are drawn at random.
    return bool(np.abs(alone[0] - answers[0]).max() > 1e-3 * np.abs(answers).max())


@contextlib.contextmanager
def _undisturbed(seed: int) -> Iterator[None]:
    """Seeded, silent, uncompiled and on one thread, which is the quickest for tiny tasks."""
    with (
        isolated(seed),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        torch.compiler.set_stance("force_eager"),
        torch.enable_grad(),
    ):
        yield


def _place(error: BaseException) -> Place | None:
    return place_in_program(reversed(list(traceback.walk_tb(error.__traceback__))))


def _crash(error: BaseException) -> Finding:
    is_nan = isinstance(error, FloatingPointError) or re.search(r"\b(nan|NaN)\b", str(error))
    message = f"{type(error).__name__}: {' '.join(str(error).split())}"
    message = message if len(message) <= 400 else f"{message[:400]}…"
    return finding("not-finite" if is_nan else "crash", _place(error), error=message)
