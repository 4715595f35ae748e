"""Checking a file whose `train` takes a `Task`, or a `Config` as the examples' does."""

import ast
import tempfile
from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from rl_mind._common.code._importing import script_module
from rl_mind._shared_core import as_recurrent
from rl_mind.experiment import RunConfig, RunResult, UsageError

from ._check import check, program_of
from ._contract import Actions, Learned, Task, Train
from ._findings import crash, finding, place_of
from ._report import Finding, Report
from ._tasks import Match
from ._watchdog import Stalled, watchdog

_RUN_CONFIGS = {"RunConfig", "NetworkConfig", "StackConfig", "EnvConfig", "AgentConfig"}


def offers_train(tree: ast.Module) -> bool:
    """Whether a file has a `train` that is meant for a check, and not just one of its own."""
    nodes = list(ast.walk(tree))
    imported = {x.asname or x.name for x in nodes if isinstance(x, ast.alias)}
    own = [x for x in tree.body if isinstance(x, ast.FunctionDef) and x.name == "train"]
    names = [x for x in nodes if isinstance(x, ast.Name)]
    is_assigned = any(x.id == "train" and isinstance(x.ctx, ast.Store) for x in names)
    if not (own or is_assigned or "train" in imported):
        return False
    words = (
        imported | {x.id for x in names} | {x.attr for x in nodes if isinstance(x, ast.Attribute)}
    )
    words |= {x.name for x in nodes if isinstance(x, ast.ClassDef | ast.alias)}
    modules = [*(x.module or "" for x in nodes if isinstance(x, ast.ImportFrom)), *imported]
    is_variant = any(x.startswith("rl_mind.examples") for x in modules)
    has_run_config = words & _RUN_CONFIGS and any(x.startswith("rl_mind") for x in modules)
    is_example = "Config" in words and (is_variant or bool(has_run_config))
    is_called = any(x.id == "train" and isinstance(x.ctx, ast.Load) for x in names)
    takes_task = not own or [x.arg for x in own[0].args.args][:1] == ["task"]
    return "Learned" in words or is_example or (takes_task and not is_called and not is_assigned)


def check_module(
    path: Path, actions: Actions | None, seed: int, steps: int | None, patience: float
) -> Report:
    source = path.read_bytes()
    try:
        with watchdog(lambda: 0, patience):
            module = script_module(source, path)
    except Stalled as stall:
        return Report((finding("hang import", place_of(stall), seconds=patience),))
    except UsageError as error:
        if error.__cause__ is None or isinstance(error.__cause__, ModuleNotFoundError):
            raise
        return Report((crash(error.__cause__, is_script=True),))
    train = _train_of(module)
    if train is not vars(module)["train"] and (unwritten := _unwritten(source, path)):
        return Report(unwritten)
    kinds: tuple[Actions, ...] = get_args(Actions) if actions is None else (actions,)
    failures = {}
    for kind in kinds:
        trial = program_of(train, kind, patience).run(
            Match, 0, steps or 4096, None, lambda x: x.taken > 1
        )
        if trial.failure:
            failures[kind] = trial.failure
    refusals = [x.observed for x in failures.values() if x.observed.startswith("UsageError")]
    if len(refusals) == len(kinds):
        reason = refusals[0].removeprefix("UsageError: ")
        raise UsageError(f"It cannot train on the tasks of a check. {reason}")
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


def _unwritten(source: bytes, path: Path) -> tuple[Finding, ...]:
    """The functions that an exercise leaves out, all at once."""
    return tuple(
        finding("not-written", (str(path), x.body[-1].lineno), function=f"`{x.name}`")
        for x in ast.parse(source).body
        if isinstance(x, ast.FunctionDef)
        and len(x.body) == 1 + bool(ast.get_docstring(x))
        and ast.unparse(x.body[-1]).startswith("raise NotImplementedError")
    )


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
