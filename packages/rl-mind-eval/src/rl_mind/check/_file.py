"""Checking the `train` of a file."""

import contextlib
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, fields, replace
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from rl_mind._common.code._importing import fresh_modules, script_module
from rl_mind._shared_core import as_recurrent, generators_preserved
from rl_mind.experiment import RunConfig, RunResult, UsageError

from ._check import check, program_of
from ._contract import Actions, Learned, Task, Train
from ._report import Finding, Report
from ._tasks import Match


def check_file(
    path: str | os.PathLike[str],
    actions: Actions | None = None,
    *,
    seed: int = 0,
    steps: int | None = None,
    patience: float = 30.0,
) -> Report:
    """Check the `train` of a Python file, as `rl-mind check` does. The file **is run**.

    Args:
        path: A file whose `train` takes a `Task`. Or an example, edited or not, which is trained
            with the defaults of its `Config` and the task's `env`, `seed`, `steps` and `gamma`.
        actions: The kind of action space. By default, each kind that the program starts on.
        seed: As for `check`.
        steps: As for `check`.
        patience: As for `check`.

    Raises:
        UsageError: If the file cannot be run, has no `train`, or refuses the tasks' spaces.
    """
    path = Path(path)
    with generators_preserved(), _imported(path) as module:
        train = _train_of(module)
        kinds: tuple[Actions, ...] = get_args(Actions) if actions is None else (actions,)
        failures = {}
        for kind in kinds:
            trial = program_of(train, kind, patience).run(Match, 0, steps or 4096, until=2)
            if trial.failure:
                failures[kind] = trial.failure
        refusals = [x.observed for x in failures.values() if x.observed.startswith("UsageError")]
        if len(refusals) == len(kinds):
            reason = refusals[0].removeprefix("UsageError: ")
            raise UsageError(f"{path} cannot train on the tasks of a check. {reason}")
        # If it starts on none, the check says why.
        started = [x for x in kinds if x not in failures]
        chosen = started or [x for x in kinds if failures[x].observed not in refusals]
        reports = {x: check(train, x, seed=seed, steps=steps, patience=patience) for x in chosen}
    skipped = [
        f"{kind.capitalize()} actions, which the program does not take."
        if failure.observed in refusals
        else f"{kind.capitalize()} actions, on which the program does not start. {failure.observed}"
        for kind, failure in failures.items()
        if kind not in chosen
    ]
    report = _merged(reports)
    return replace(report, unchecked=(*report.unchecked, *skipped))


@contextlib.contextmanager
def _imported(path: Path) -> Iterator[ModuleType]:
    """The file as a module, which may import the files beside it."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    folder = path.resolve().parent
    # Another folder's files of the same names may be loaded, or an earlier form of these.
    names = {x.name.removesuffix(".py") for x in folder.iterdir()}
    with fresh_modules(names), contextlib.ExitStack() as restore:
        restore.callback(setattr, sys, "path", sys.path)
        sys.path = [str(folder), *sys.path]
        importlib.invalidate_caches()
        yield script_module(source, path)


def _train_of(module: ModuleType) -> Train:
    train, config_type = vars(module).get("train"), vars(module).get("Config")
    if not callable(train):
        raise UsageError(
            f"{module.__file__} has no function named train. Add `def train(task)`, which trains "
            "on `task.env` and returns `Learned(act=...)`."
        )
    if isinstance(config_type, type) and issubclass(config_type, RunConfig):
        return _train_of_example(train, config_type)
    given: Train = train
    return given


def _train_of_example(train: Callable[[Any], RunResult], config_type: type[RunConfig]) -> Train:
    """Wrap a `train(config)` that is written as the examples are. Its run folders are temporary."""
    names = {field.name for field in fields(config_type)}
    if missing := sorted({"env", "gamma"} - names):
        raise UsageError(
            f"Config has no field {missing[0]}, so it cannot be given a task. Add the field."
        )

    def train_on(task: Task) -> Learned:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            settings: dict[str, Any] = asdict(task) | {"out": Path(folder)}
            # One seed and next to no evaluation, whatever the defaults are.
            settings |= {"seeds": 1, "eval_every": task.steps, "eval_episodes": 2}
            settings |= {"quiet": True, "video": False, "resume": False, "env_kwargs": {}}
            result = train(config_type(**{x: settings[x] for x in settings if x in names}))
        if not isinstance(result, RunResult) or result.actor is None:
            raise TypeError("train(config) must end with `return run.finish(...)`")
        actor, value = result.actor.eval(), result.value
        device = next((weight.device for weight in actor.parameters()), "cpu")
        player = as_recurrent(actor)  # One with a memory answers as at the start of an episode.
        return Learned(
            act=lambda obs: player.act(obs.to(device), player.initial_state(len(obs)))[0],
            value=None if value is None else lambda obs: value(obs.to(device)),
        )

    return train_on


def _merged(reports: dict[Actions, Report]) -> Report:
    """One report for all kinds of action. What holds for only one of them says so."""

    def texts(field: str) -> tuple[str, ...]:
        lists = {kind: getattr(report, field) for kind, report in reports.items()}
        merged = (
            text if all(text in x for x in lists.values()) else f"With {kind} actions: {text}"
            for kind, each in lists.items()
            for text in each
        )
        return tuple(dict.fromkeys(merged))

    findings: dict[tuple[str, int | None], Finding] = {}
    for kind, report in reports.items():
        for each in report.findings:
            title = f"{each.title} (Seen with {kind} actions.)" if len(reports) > 1 else each.title
            findings.setdefault((each.name, each.line), replace(each, title=title))
    return Report(tuple(findings.values()), *map(texts, ("checked", "undecided", "unchecked")))
