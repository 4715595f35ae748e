"""`TrainingRun`: all that surrounds a training loop. Nothing here learns."""

import contextlib
import json
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any, Self, cast

import torch
from torch import Tensor

from rl_mind import checkpoint, plots
from rl_mind._common import UsageError, require
from rl_mind._common.code._importing import refuse_while_loading
from rl_mind._common.code._record import SWEEPS_CODE, changes
from rl_mind._shared_core import (
    AnyActor,
    NotFiniteError,
    Tree,
    always_called,
    atomic_write,
    rehearsal_folder,
)
from rl_mind.core import Action
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator, StackedEvaluator

from . import _folder
from ._config import NetworkConfig, RunConfig
from ._episodes import EpisodeLog, draw_training
from ._folder import BEST, CHECKPOINT, EVALUATIONS, RESULT, locked, removed_if_refused
from ._health import check_finite, weights_digest
from ._history import history_as_json
from ._migration import load_checkpoint
from ._program import SCRIPT, Program
from ._result import RunResult, check_can_record, played_returns
from ._script import installed_example
from ._variables import Variables

SECONDS_BETWEEN_CHECKPOINTS = 60
SHARE_OF_TIME_FOR_CHECKPOINTS = 0.05
LOGS_PER_RUN = 200
_VARIABLES = "(variables)"
_IS_TRIED = ContextVar("is_tried", default=False)


class _Ready(BaseException):
    """Ends a call of `train` whose run is about to begin."""


def try_out(train: Callable[[Any], object], config: RunConfig) -> None:
    """Call `train` only as far as its `TrainingRun`, so that it refuses what it cannot use."""
    token = _IS_TRIED.set(True)
    try:
        with contextlib.suppress(_Ready):
            train(config)
            raise UsageError("Its train makes no TrainingRun. Use `with setup.run(...) as run`.")
    finally:
        _IS_TRIED.reset(token)


class TrainingRun:
    """Follows a training loop: evaluates, logs, shows progress, and saves so that it can resume.

    ```py
    with TrainingRun("dqn", config, evaluator, actor, collector=collector, ...) as run:
        while run.running(collector.steps):
            ...
            run.log(loss=loss)
    result = run.finish(test_env)
    ```

    Args:
        name: What the folder, the progress bar and the picture call the run.
        config: Its settings. With `resume`, entering the block restores the saved run. The
            `precision` of a `NetworkConfig` holds inside the block.
        evaluator: Gets the run's folder and TensorBoard writer. With a `StackedEvaluator`, steps
            are those of one member.
        actor: The actor to evaluate.
        **state: All else that training changes, as for `checkpoint.save`. The episodes of any
            collector among them are logged and drawn. Other variables of the calling function are
            saved too, if the loop changes them.

    Attributes:
        folder: Where the run's files go.
        make_test_env: Makes the environments for `finish`, if that is given none.
        value: Becomes the result's `value`. `Setup.run` sets both.
    """

    make_test_env: Callable[[], VecEnv[Any]] | None = None
    value: Callable[[Tensor], Tensor] | None = None

    def __init__(
        self,
        name: str,
        config: RunConfig,
        evaluator: Evaluator[Any, Any],
        actor: AnyActor[Action, Any],
        /,
        **state: object,
    ) -> None:
        self._name, self._config, self._evaluator, self._actor = name, config, evaluator, actor
        self._progress: dict[str, Any] = {"steps": 0, "seconds": 0.0}
        own = {"actor": actor, "evaluator": evaluator, "progress": self._progress}
        if taken := own.keys() & state.keys():
            raise ValueError(f"the run itself saves {min(taken)!r}: give yours another name")
        self._state: dict[str, Any] = own | state
        is_stack = isinstance(evaluator, StackedEvaluator) and len(evaluator.stack) > 1
        self._stacked = cast(StackedEvaluator, evaluator) if is_stack else None
        self._scalars: dict[str, Tensor | float] = {}
        self._next_log = 0
        self._in_block = self._stopping = self._loop_ended = False
        self._variables: Variables | None = None
        refuse_while_loading()
        if config.video:
            check_can_record(evaluator.env)
        # Asked for now, so that nobody trains for an hour and then lacks one of them.
        require("tensorboard", "A training run")
        self._tqdm = require("tqdm.auto", "A training run")
        self._figures = require("matplotlib.figure", "A training run")
        if _IS_TRIED.get():
            raise _Ready
        if scratch := rehearsal_folder():
            out = Path(tempfile.mkdtemp(dir=scratch))
            config = self._config = replace(config, out=out, resume=False, quiet=True, video=False)
        self._program = Program.running(config, actor, _caller().f_globals)
        # A copy of an example keeps its `algorithm`, so only its file tells the two apart.
        is_chosen = name != getattr(config, "algorithm", None)
        if is_chosen or not (self._program.name and (name == "run" or installed_example(name))):
            self._program = replace(self._program, name=name)
        self._made: list[Path] | None = None
        if config.resume:
            self.folder = _folder.folder_to_resume(name, config, self._program)
        else:
            self.folder, self._made = _folder.new_folder(name, config, self._program)

    def __enter__(self) -> Self:
        tidying = removed_if_refused(self.folder, self._made, lambda: self._progress["steps"] > 0)
        with contextlib.ExitStack() as stack:
            stack.enter_context(locked(self.folder))
            stack.enter_context(tidying)
            self._begin(stack)
            self._stack = stack.pop_all()
        self._evaluator.writer, self._evaluator.run_dir = self._writer, self.folder
        self._frame, self._in_block = _caller(), True
        return self

    def _begin(self, stack: contextlib.ExitStack) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._is_resumed = self._config.resume and (self.folder / CHECKPOINT).exists()
        if self._is_resumed:
            self._resume()
        else:
            self._progress["first_weights"] = weights_digest(self._actor)
            if self._config.resume:
                _say(f"{self.folder} was stopped before its first checkpoint, so it starts again.")
        self._progress["sweeps_code"] = SWEEPS_CODE.get()
        steps = self._first_step = self._progress["steps"]
        self._began = time.monotonic() - self._progress["seconds"]
        self._next_save = time.monotonic() + SECONDS_BETWEEN_CHECKPOINTS
        seeds = self._stacked.stack.seeds if self._stacked else ()
        curve = self._progress.setdefault("training_returns", [])
        self._episodes = EpisodeLog(self._state.values(), seeds, curve)
        self._interrupted = stack.enter_context(checkpoint.defer_interrupt())
        if isinstance(self._config, NetworkConfig) and self._config.precision != "highest":
            before = torch.get_float32_matmul_precision()
            stack.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision(self._config.precision)
        # A killed run may have logged beyond its last checkpoint.
        purge_step = steps + bool(steps) if self._config.resume else None
        self._writer = SummaryWriter(self.folder, purge_step=purge_step)
        stack.callback(self._writer.close)
        bar = self._tqdm.tqdm(
            desc=self._program.name,
            total=self._config.steps,
            initial=min(steps, self._config.steps),
            unit="step",
            unit_scale=True,
            mininterval=0.1 if sys.stderr.isatty() else 5,
            disable=self._config.quiet,
        )
        self._bar = stack.enter_context(bar)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: object
    ) -> None:
        self._in_block = False
        with self._stack:
            self._stack.callback(setattr, self._evaluator, "writer", None)
            self._stack.callback(vars(self).update, _frame=None, _variables=None)
            if isinstance(error, Exception) and not isinstance(error, NotFiniteError | MemoryError):
                check_finite(self._state, self._progress["steps"])  # It may be the real cause.
            if error is not None:
                raise error  # Through the stack, so that the folder hears of it.
            if not self._loop_ended:
                warnings.warn(
                    "The loop was left before running() ended it, so the run's last steps are "
                    "not counted. To stop early, call run.stop() in place of break.",
                    stacklevel=2,
                )
                self._evaluate(last=True)
                self._save()

    @property
    def steps(self) -> int:
        """The steps that the run's `collector` has taken so far, for each seed."""
        if (collector := self._state.get("collector")) is None:
            raise TypeError("the run has no collector=..., so give running() the steps taken")
        return int(collector.steps) // (len(self._stacked.stack) if self._stacked else 1)

    @property
    def best_actor(self) -> Any:
        """A copy of the actor at its best evaluation, or `None` before the first."""
        return self._evaluator.best_actor

    def running(self, steps: int | None = None) -> bool:
        """Say whether to go on, before each iteration. The `steps` so far default to the run's.

        It evaluates when that is due, and saves every minute, on Ctrl-C and at the end.
        """
        if not self._in_block:
            raise RuntimeError("call running() inside the block: with TrainingRun(...) as run")
        steps = self.steps if steps is None else steps
        if self._variables is None:
            steps = self._watch_variables(steps)
        elif steps < self._first_step:
            raise UsageError(
                f"The run had taken {self._first_step:,} steps, but its loop has begun again at "
                f"{steps:,}. Count the steps in a variable or with a collector, not with `for`."
            )
        total = self._config.steps
        self._progress["steps"] = steps
        finished = steps >= total or self._stopping
        self._evaluate(last=finished)
        self._bar.update(min(steps, total) - self._bar.n)
        interrupted = self._interrupted.is_set()
        self._loop_ended = finished or interrupted
        if steps >= self._next_log or self._loop_ended:
            self._episodes.write(self._writer, steps)
        if steps >= self._next_log:
            self._next_log = steps + total // LOGS_PER_RUN
            for name, value in self._scalars.items():
                number = float(value.detach() if isinstance(value, Tensor) else value)
                self._writer.add_scalar(f"train/{name}", number, steps)

        if self._loop_ended or time.monotonic() > self._next_save:
            self._save()
        if interrupted:
            self._bar.close()
            join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
            flags = join(["--resume", "--out", str(self.folder)])
            how = f"add: {flags}" if SWEEPS_CODE.get() is None else "start the sweep again."
            _say(f"Saved at step {steps:,}. To carry on, {how}")
        return not self._loop_ended

    def stop(self) -> None:
        """End the run early: the next call of `running` is the last."""
        self._stopping = True

    @always_called
    def log(self, **scalars: Tensor | float) -> None:
        """Offer single numbers to TensorBoard, which gets the latest about 200 times in a run."""
        self._scalars.update(scalars)

    def finish(self, test_env: VecEnv[Tree] | None = None, **extra: float) -> RunResult:
        """Test the best actor, one episode in each environment, and fill the run's folder.

        Args:
            test_env: Seeded unlike those that trained and chose the actor. It is then closed.
            **extra: More fields for the JSON line.
        """
        best = self._evaluator.best_actor
        if self._in_block or best is None:
            raise RuntimeError("call finish() after the block: with TrainingRun(...) as run")
        if test_env is None:
            if self.make_test_env is None:
                raise TypeError("finish() needs an environment in which to test the best actor")
            test_env = self.make_test_env()
        with test_env:
            returns = played_returns(best, test_env)
        summary: dict[str, Any] = {"mean_return": round(returns.mean().item(), 6), **extra}
        runs: Any = self._evaluator
        label = f"seed {self._config.seed}"
        if self._stacked is not None:
            runs, seeds = self._stacked.members, list(self._stacked.stack.seeds)
            means = returns.view(-1, len(seeds)).mean(0).tolist()
            summary |= {"seeds": seeds, "mean_returns": [round(mean, 6) for mean in means]}
            label = f"{len(seeds)} seeds"
        summary["steps"] = self._progress["steps"]
        summary["seconds"] = round(time.monotonic() - self._began, 2)
        first_weights = self._progress.get("first_weights")
        if first_weights is not None and first_weights == weights_digest(self._actor):
            summary["untrained"] = True
            _say(
                "No update changed the actor, so this return is that of an untrained one. Train "
                "for more --steps than the warm-up, and with a learning rate above 0."
            )
        with locked(self.folder):
            if _steps_of_result(self.folder) != summary["steps"]:  # Else it has not trained since.
                _folder.write(self.folder / RESULT, f"{json.dumps(summary)}\n".encode())
        figure = self._figures.Figure(figsize=(6, 3.6), layout="constrained")
        axes = plots.learning_curves(runs, ax=figure.subplots())
        draw_training(axes, self._progress["training_returns"])
        axes.set_xlabel(self._config.steps_label)
        task = f" on {test_env.env_name}" if isinstance(test_env.env_name, str) else ""
        axes.set_title(f"{self._program.name}{task}, {label}")
        figure.savefig(self.folder / "curve.png", dpi=120)
        if self._config.video:
            self._evaluator.visualize_best(video=True)
        return RunResult(summary, self._evaluator, self.folder, self._actor, self.value)

    def _resume(self) -> None:
        with checkpoint.allow_fresh_episodes():
            load_checkpoint(self.folder / CHECKPOINT, self._state)
        if edits := changes(self._progress.get("sweeps_code") or {}, SWEEPS_CODE.get() or {}):
            raise UsageError(
                f"Other code began the run in {self.folder} ({', '.join(edits[:5])}). Move that "
                'folder away to train afresh, or carry it on with on_code_change="keep".'
            )
        done, total = self._progress["steps"], self._config.steps
        if (planned := _folder.stored_settings(self.folder)["steps"]) != total:
            _say(
                f"Taking {self.folder} from {planned:,} to {total:,} steps. A schedule over the "
                f"run's length, such as a falling learning rate, jumps from "
                f"{min(done / planned, 1):.0%} to {min(done / total, 1):.0%} of its course, so the "
                "result differs from that of one unbroken run."
            )
        if not (self.folder / SCRIPT).exists():
            _say(f"{self.folder} has no {SCRIPT}, so it is assumed that this code began the run.")
        elif changed := Program.stored(self.folder).changes_to(self._program):
            files = ", ".join(str(self.folder / path) for path in changed)
            _say(f"The code has changed since this run was saved. It was as in {files}")

    def _watch_variables(self, steps: int) -> int:
        """Begin to, and return the steps taken: the loop's own count may only now be restored."""
        self._variables = Variables(_frames_up_to(self._frame), self._state)
        if self._is_resumed and self._progress.get("has_variables"):
            with checkpoint.allow_fresh_episodes():
                self._variables.restore(checkpoint.read(self.folder / CHECKPOINT, _VARIABLES))
        return max(steps, int(self._first_step))

    def _evaluate(self, *, last: bool) -> None:
        evaluator, steps, every = self._evaluator, self._progress["steps"], self._evaluator.every
        if last and not (evaluator.history and evaluator.history[-1].step == steps):
            evaluator.every = 0  # The last actor gets its chance too.
        try:
            result = evaluator.run_if_needed(steps, self._actor)
        finally:
            evaluator.every = every
        if result:
            returns = f"return {result.mean:.4g}, best {evaluator.best_reward:.4g}"
            self._bar.set_postfix_str(returns, refresh=False)

    def _save(self) -> None:
        has_trained = self._progress["steps"] > self._first_step
        if self._is_resumed and not has_trained:  # The checkpoint still describes the run.
            if _steps_of_result(self.folder) != self._first_step:
                self._save_evaluations()  # It may have been killed just before this.
            return
        started = time.monotonic()
        self._progress["seconds"] = started - self._began
        # First, or it would replace a sound checkpoint.
        check_finite(self._state, self._progress["steps"])
        with checkpoint.allow_fresh_episodes():
            variables = self._variables.changed() if self._variables else {}
            self._progress["has_variables"] = True
            checkpoint.save(self.folder / CHECKPOINT, **self._state, **{_VARIABLES: variables})
        if (ended_at := _steps_of_result(self.folder)) is not None:  # It has since been extended.
            (self.folder / RESULT).replace(self.folder / f"result-at-{ended_at}.json")
        _folder.store_recipe(self.folder, self._name, self._config, self._program, self._first_step)
        self._save_evaluations()
        # A buffer of several gigabytes takes long to write, so it is saved less often.
        pause = (time.monotonic() - started) / SHARE_OF_TIME_FOR_CHECKPOINTS
        self._next_save = time.monotonic() + max(SECONDS_BETWEEN_CHECKPOINTS, pause)

    def _save_evaluations(self) -> None:
        """Their returns and their best actors, which can be read without the checkpoint."""
        actors, histories = {BEST: self._evaluator.best_actor}, [self._evaluator.history]
        if self._stacked is not None:
            members = self._stacked.members
            actors = {_folder.best_of(member.seed): member.best_actor for member in members}
            actors[BEST], histories = members[0].best_actor, [x.history for x in members]
        for name, actor in actors.items():
            if actor is not None:
                with atomic_write(self.folder / name) as file:
                    torch.save(actor.state_dict(), file)
        record = {"version": 1, "histories": [*map(history_as_json, histories)]}
        _folder.write(self.folder / EVALUATIONS, json.dumps(record).encode())


def _steps_of_result(folder: Path) -> int | None:
    """Where the run in `folder` ended, if it has."""
    with contextlib.suppress(FileNotFoundError, ValueError, LookupError, TypeError):
        return int(json.loads((folder / RESULT).read_bytes())["steps"])
    return None


def _caller() -> FrameType:
    """The frame of the user's code that has called a method of a run."""
    frame = sys._getframe(2)
    while frame.f_back and (
        frame.f_globals.get("__name__") in ("contextlib", "rl_mind.runs._setup")
        or isinstance(frame.f_locals.get("self"), TrainingRun)
    ):
        frame = frame.f_back
    return frame


def _frames_up_to(outer: FrameType) -> list[FrameType]:
    """`outer`, and the functions that it has called on the way to the loop."""
    frames = [frame for frame, _ in traceback.walk_stack(_caller())]
    return frames[frames.index(outer) :: -1] if outer in frames else [outer, frames[0]]


def _say(message: str) -> None:
    print(message, file=sys.stderr)
