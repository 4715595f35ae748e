"""What the examples share: the command line, the run folder, progress, checkpoints and results.

Nothing here learns. To use an example in a project of your own, copy this file beside it.
"""

import contextlib
import dataclasses
import json
import math
import shlex
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import gymnasium as gym
import torch
import tyro
from gymnasium.spaces import Box, Discrete, Space
from matplotlib.figure import Figure
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from tqdm.auto import tqdm

from rl_mind import checkpoint, plots
from rl_mind.env import VecEnv
from rl_mind.evaluation import EvalResult, Evaluator
from rl_mind.notebook import outputs_directory, run_directory

TEST_EPISODES = 100
SECONDS_BETWEEN_CHECKPOINTS = 60
LOGS_PER_RUN = 200


class UsageError(ValueError):
    """A mistake in the flags. The command line shows it without a traceback."""


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The flags of every example."""

    steps: int
    """How many environment steps to train for."""
    seed: int = 0
    """Decides the whole run."""
    out: Path | None = None
    """The run's folder, new or empty. By default, a new one under outputs/."""
    video: bool = False
    """Record an episode of the best actor as an mp4."""
    resume: bool = False
    """Carry on with the run in --out, or else with the latest one that had these settings."""
    quiet: bool = False
    """Show no progress bar."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            low, high = 0.0, math.inf
            if field.type in (int, tuple[int, ...]) and name not in ("seed", "warmup", "burn_in"):
                low = 1
            if name in ("gamma", "lam", "tau") or name.endswith("epsilon"):
                high = 1
            elif name == "seed":
                high = 2**32 - 1
            for number in value if isinstance(value, tuple) else [value]:
                if type(number) in (int, float) and not low <= number <= high:
                    limits = f"from {low:g} to {high}" if high < math.inf else f"{low:g} or more"
                    raise UsageError(f"--{name.replace('_', '-')} must be {limits}, got {number}.")

    def settings(self) -> dict[str, Any]:
        """What decides the result, as JSON data."""
        fields = dataclasses.asdict(self)
        for name in ("out", "video", "resume", "quiet"):
            del fields[name]
        return dict(json.loads(json.dumps(fields, default=str)))


ConfigT = TypeVar("ConfigT", bound=RunConfig)


@dataclass(frozen=True)
class Result:
    """A finished run: its JSON line, its evaluations and best actor, and its folder."""

    summary: dict[str, float]
    evaluator: Evaluator[Any]
    folder: Path


def latest_best(result: EvalResult) -> float:
    """Rank by mean return, and break ties for the later actor: the first to score full marks
    on a few episodes is often still fragile."""
    return result.mean + 1e-12 * result.step


SpaceKind = Literal["discrete", "vector", "bounded vector"]


def require(env: VecEnv, *, observations: SpaceKind, actions: SpaceKind | list[SpaceKind]) -> None:
    """Refuse an environment whose spaces the example cannot handle."""

    def fits(space: Space[Any], kind: SpaceKind) -> bool:
        if kind == "discrete":
            return isinstance(space, Discrete)
        is_vector = isinstance(space, Box) and len(space.shape) == 1
        return isinstance(space, Box) and is_vector and (kind == "vector" or space.is_bounded())

    sides: list[tuple[str, Space[Any], list[SpaceKind]]] = [
        ("observations", env.observation_space, [observations]),
        ("actions", env.action_space, actions if isinstance(actions, list) else [actions]),
    ]
    for side, space, kinds in sides:
        if not any(fits(space, kind) for kind in kinds):
            raise UsageError(
                f"This example needs {' or '.join(kinds)} {side}, but those of {env.env_name} are "
                f"{space}. Choose another --env, or another example: for vector observations, dqn "
                "takes discrete actions, sac continuous ones and ppo both; q_learning takes "
                "discrete observations."
            )


class Report:
    """Follows a training loop: evaluates, logs, and saves every minute and on Ctrl-C.

    ```
    with Report("ppo", config, evaluator, actor, collector=collector, ...) as report:
        while report.running(collector.steps):
            ...
    return report.finish(test_env)
    ```

    Args:
        name: The example's name.
        config: Its flags.
        evaluator: Gets the run's folder and TensorBoard writer.
        actor: The actor to evaluate.
        **state: All else that training changes. With `--resume`, entering the block restores it.
    """

    def __init__(
        self, name: str, config: RunConfig, evaluator: Evaluator[Any], actor: Any, **state: object
    ) -> None:
        self._name, self._config, self._evaluator, self._actor = name, config, evaluator, actor
        self._progress: dict[str, Any] = {"steps": 0, "seconds": 0.0}
        self._state = {"actor": actor, "evaluator": evaluator, "progress": self._progress, **state}
        self._scalars: Mapping[str, Tensor | float] = {}
        self._next_log = 0
        self.folder = _open_folder(name, config)
        self._checkpoint = self.folder / "checkpoint"

    def __enter__(self) -> Self:
        if self._config.resume:
            checkpoint.load(self._checkpoint, **self._state)
        steps = self._progress["steps"]
        self._saved_at = time.monotonic()
        self._began = self._saved_at - self._progress["seconds"]
        with contextlib.ExitStack() as stack:
            self._interrupted = stack.enter_context(checkpoint.defer_interrupt())
            # A killed run may have logged beyond its last checkpoint.
            self._writer = SummaryWriter(self.folder, purge_step=steps + 1 if steps else None)
            stack.callback(self._writer.close)
            bar = tqdm(
                desc=self._name,
                total=self._config.steps,
                initial=min(steps, self._config.steps),
                unit="step",
                unit_scale=True,
                mininterval=0.1 if sys.stderr.isatty() else 5,
                disable=self._config.quiet,
            )
            self._bar = stack.enter_context(bar)
            self._stack = stack.pop_all()
        self._evaluator.writer, self._evaluator.run_dir = self._writer, self.folder
        return self

    def __exit__(self, *exception: Any) -> None:
        self._evaluator.writer = None
        self._stack.__exit__(*exception)

    def log(self, **scalars: Tensor | float) -> None:
        """Offer numbers to TensorBoard, which gets them `LOGS_PER_RUN` times at most."""
        self._scalars = scalars

    def running(self, steps: int) -> bool:
        """Call before each iteration with the steps taken so far. Says whether to go on."""
        evaluator, total = self._evaluator, self._config.steps
        finished = steps >= total
        if finished and not (evaluator.history and evaluator.history[-1].step == steps):
            evaluator.every = 0  # The last actor gets its chance too.
        if result := evaluator.run_if_needed(steps, self._actor):
            returns = f"return {result.mean:.4g}, best {evaluator.best_reward:.4g}"
            self._bar.set_postfix_str(returns, refresh=False)
        self._bar.update(min(steps, total) - self._bar.n)
        if steps >= self._next_log:
            self._next_log = steps + total // LOGS_PER_RUN
            for name, value in self._scalars.items():
                self._writer.add_scalar(f"train/{name}", torch.as_tensor(value).item(), steps)

        now, interrupted = time.monotonic(), self._interrupted.is_set()
        if finished or interrupted or now - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS:
            self._progress.update(steps=steps, seconds=now - self._began)
            checkpoint.save(self._checkpoint, **self._state)
            self._saved_at = now
        if interrupted:
            self._bar.close()
            flags = shlex.join(["--resume", "--out", str(self.folder)])
            print(f"Saved at step {steps:,}. To carry on, add: {flags}", file=sys.stderr)
        return not (finished or interrupted)

    def finish(self, test_env: VecEnv, **extra: float) -> Result:
        """Test the best actor on one episode per copy of `test_env`, and fill the run's folder.

        Args:
            test_env: `TEST_EPISODES` copies, seeded unlike those that trained and chose the actor.
            **extra: More fields for the JSON line.
        """
        best = self._evaluator.best_actor
        with test_env:
            returns = Evaluator(test_env, every=0).run(best)
        summary = {
            "mean_return": round(returns.double().mean().item(), 6),
            **extra,
            "steps": self._progress["steps"],
            "seconds": round(time.monotonic() - self._began, 2),
        }
        torch.save(best.state_dict(), self.folder / "best.pt")
        (self.folder / "result.json").write_text(json.dumps(summary) + "\n")
        figure = Figure(figsize=(6, 3.6), layout="constrained")
        axes = plots.learning_curves(self._evaluator, ax=figure.subplots())
        task = f" on {test_env.env_name}" if isinstance(test_env.env_name, str) else ""
        axes.set_title(f"{self._name}{task}, seed {self._config.seed}")
        figure.savefig(self.folder / "curve.png", dpi=120)
        if self._config.video:
            self._evaluator.visualize_best(video=True)
        return Result(summary, self._evaluator, self.folder)


def _open_folder(name: str, config: RunConfig) -> Path:
    """A folder that holds no other run: a new one, or with `--resume` this run's own."""
    settings = {"example": name, **config.settings()}
    if not config.resume:
        folder = config.out or run_directory(name)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise UsageError(
                f"--out {folder} is not an empty folder. Choose another, or add --resume to carry "
                "on with the run in it."
            )
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "config.json").open("x") as file:
            json.dump(settings, file, indent=2)
        return folder

    folders = [config.out] if config.out else outputs_directory().glob(f"{name}-*")
    saved = [x for x in folders if (x / "checkpoint").is_file() and (x / "config.json").is_file()]
    saved.sort(key=lambda folder: (folder / "checkpoint").stat().st_mtime_ns, reverse=True)
    problems = []
    for folder in saved:
        before = json.loads((folder / "config.json").read_text())
        changes = [
            f"{key} was {before.get(key)} and is now {value}"
            for key, value in settings.items()
            if before.get(key) != value
        ]
        if not changes:
            return folder
        problems.append(f"{folder} had other settings: {'; '.join(changes)}. Give the same flags")
    problems.append(f"{config.out or outputs_directory()} holds no checkpoint of it. Check --out")
    raise UsageError(f"Cannot resume {name}: {problems[0]}, or leave out --resume to start afresh.")


def parse(
    config_type: type[ConfigT],
    tuned: Callable[[ConfigT], ConfigT | None] | None = None,
    args: list[str] | None = None,
) -> ConfigT:
    """Read the flags. `tuned` may give other defaults, say for the environment that they name."""
    config = tyro.cli(config_type, args=args)
    defaults = tuned(config) if tuned else None
    return config if defaults is None else tyro.cli(config_type, args=args, default=defaults)


def main(
    train: Callable[[ConfigT], Result],
    config_type: type[ConfigT],
    tuned: Callable[[ConfigT], ConfigT | None] | None = None,
) -> None:
    """Train as the command line says, and print the JSON line."""
    torch.set_num_threads(1)  # With networks this small, more threads only wait for each other.
    try:
        result = train(parse(config_type, tuned))
    except (UsageError, checkpoint.CheckpointError, gym.error.Error) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    print(f"The curve, the log and the best weights are in {result.folder}", file=sys.stderr)
    print(json.dumps(result.summary))
