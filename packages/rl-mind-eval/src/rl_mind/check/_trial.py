"""One run of the program, which ends whatever the program does."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from rl_mind._common import UsageError, isolated

from ._contract import Actions, Learned, Task
from ._findings import crash, finding, place_of
from ._inside import Updates
from ._probe import GAMMA, Probe, Setting, registered
from ._report import Finding
from ._watchdog import Stalled, watchdog

Numbers = NDArray[np.float64]
REPEATS = 64


class Stop(BaseException):
    """Ends a trial from inside its environment. `except Exception` does not catch it."""

    def __init__(self, key: str | None = None, **facts: object) -> None:
        self.key, self.facts = key, facts


class Watcher(Protocol):
    """Follows a run from inside."""

    def watching(self) -> AbstractContextManager[None]: ...

    def on_env_step(self, env: Probe) -> None: ...


@dataclass
class Trial:
    """What came of one run.

    Attributes:
        steps: Its budget.
        setting: Its task, and the environments that it made.
        updates: What its optimisers did.
        taken: How many steps it took.
        is_stopped: Whether the check ended it.
        failure: Why it gave no answers, if it crashed or had to be stopped.
        moves: `[REPEATS, states, action_dim]`, what `act` gave for the task's states, from -1 to 1.
        values: `[REPEATS, states]`, what `value` gave, if there is one.
        mixes_rows: "act" or "value", if its answer for a state depends on the rest of the batch.
        trained: For "act" and "value", how often the weights behind it were updated.
    """

    steps: int
    setting: Setting
    updates: Updates = field(default_factory=Updates)
    taken: int = 0
    is_stopped: bool = False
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


Enough = Callable[[Trial], bool]


@dataclass
class _Referee:
    """Is told of each step and each update, and raises `Stop` when the trial must end."""

    trial: Trial
    watcher: Watcher | None
    enough: Enough | None
    is_script: bool
    stops: list[Stop] = field(default_factory=list)
    _next_look: float = 0

    def on_step(self, env: Probe) -> None:
        trial = self.trial
        trial.taken += 1
        trial.setting.past_warm_up += trial.updates.total > 0
        if self.watcher:
            self.watcher.on_env_step(env)
        if env.steps_past_the_end > 50 and (trial.updates.has_networks or not self.is_script):
            self._stop(Stop("missing-reset"))
        # With room for evaluations, and for a last rollout that overshoots.
        if env.steps > 3 * trial.steps + 8192 or trial.taken > 8 * trial.steps + 131_072:
            facts = {"budget": trial.steps, "taken": trial.taken}
            self._stop(Stop() if self.is_script else Stop("ignores-budget", **facts))
        self.look()

    def look(self) -> None:
        """Ask whether enough has been seen, but less often as the run grows long."""
        progress = self.trial.taken + 4 * self.trial.updates.total
        if self.stops:
            self._stop(Stop())
        if self.enough and progress >= self._next_look:
            self._next_look = progress + min(progress / 16, 256)
            if self.enough(self.trial):
                self._stop(Stop())

    def _stop(self, stop: Stop) -> None:
        self.stops.append(stop)
        raise stop


@dataclass
class Program:
    """A `train` under test.

    Attributes:
        actions: None for a script, which brings its own spaces. It reads no `Task` and gives no
            `Learned`, so it runs until enough has been seen.
    """

    train: Callable[[Task], Learned | None]
    actions: Actions | None
    patience: float
    _is_drawn_out: bool = False

    @property
    def is_script(self) -> bool:
        return self.actions is None

    def run(
        self,
        task: type[Probe],
        seed: int,
        steps: int,
        watcher: Watcher | None = None,
        enough: Enough | None = None,
        *,
        is_mirrored: bool = False,
        pays: float | None = None,
    ) -> Trial:
        """Train on `task`, and ask about its states, unless training ended as `enough` said."""
        body = task.own_body(self.actions)
        trial = Trial(steps, Setting(task, body, seed, self._is_drawn_out, is_mirrored, pays))
        referee = _Referee(trial, watcher, enough, self.is_script)
        trial.setting.on_step = referee.on_step

        def progress() -> int | None:
            """Updates count too, up to a point, for a program that learns after collecting."""
            if len(referee.stops) > 100:  # The program swallows them.
                return None
            return trial.taken + min(trial.updates.total, 2 * steps)

        learned = None
        try:
            with (
                undisturbed(seed),
                registered(trial.setting) as name,
                trial.updates.counted(referee.look),
            ):
                watching = watcher.watching() if watcher else contextlib.nullcontext()
                with watching, watchdog(progress, self.patience):
                    learned = self.train(Task(name, seed, steps, GAMMA))
                if len(task.ROWS) and not (referee.stops or self.is_script):
                    with watchdog(progress, self.patience):
                        self._question(learned, task, trial)
        except Stop as stop:
            referee.stops.append(stop)
        except Stalled as stall:
            trial.failure = finding("hang", place_of(stall), seconds=self.patience)
        except (Exception, SystemExit) as error:
            if self.is_script and isinstance(error, UsageError):
                raise
            is_elsewhere = learned and not trial.setting.envs and isinstance(error, RuntimeError)
            trial.failure = finding("crash env") if is_elsewhere else crash(error, self.is_script)
        for first in referee.stops[:1]:  # Whatever the program then made of it.
            trial.failure = (
                finding(first.key, place_of(first), **first.facts) if first.key else None
            )
        trial.is_stopped = bool(referee.stops)
        return trial

    def draws_out(self, trial: Trial) -> bool:
        """Whether a script that ended too soon is worth another run, with longer episodes."""
        has_ended = not trial.is_stopped and (trial.may_be_unlucky or not trial.failure)
        if self.is_script and trial.taken and has_ended and not self._is_drawn_out:
            self._is_drawn_out = True
            return True
        return False

    def _question(self, learned: Learned | None, task: type[Probe], trial: Trial) -> None:
        if not isinstance(learned, Learned):
            raise Stop("crash result", kind=type(learned).__name__)
        states = torch.tensor(task.ROWS)

        def act(obs: torch.Tensor) -> Numbers:
            actions = learned.act(obs.clone())
            try:
                return np.array(trial.setting.body.moves(_numbers(actions), len(obs)))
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
def undisturbed(seed: int) -> Iterator[None]:
    """Seeded, silent, uncompiled and on one thread, which is the quickest for tiny tasks."""
    with (
        isolated(seed),
        Path(os.devnull).open("w", encoding="utf-8", errors="replace") as nowhere,
        contextlib.redirect_stdout(nowhere),
        contextlib.redirect_stderr(nowhere),
        torch.compiler.set_stance("force_eager"),
        torch.enable_grad(),
    ):
        yield
