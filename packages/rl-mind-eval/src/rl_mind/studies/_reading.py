"""What a run folder of any release says of its seeds. None of its code is run."""

import json
from pathlib import Path
from typing import Any

import torch

from rl_mind import checkpoint
from rl_mind._common import UsageError, require
from rl_mind._common.code._record import digest_of, source_digest
from rl_mind.evaluation import EvalResult
from rl_mind.runs._config import seeds_in
from rl_mind.runs._folder import BEST, CHECKPOINT, CONFIG, EVALUATIONS, RESULT
from rl_mind.runs._history import history_from_json, typed
from rl_mind.runs._program import SCRIPT, Program
from rl_mind.runs._script import installed_example
from rl_mind.sweeps._results import Run


def is_run_folder(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and any(
        (folder / name).is_file() for name in (SCRIPT, CHECKPOINT, BEST, RESULT)
    )


def program_of(program: Program, settings: dict[str, Any], in_sweep: bool) -> tuple[str, str, str]:
    """The name of the run's program, and digests of all its code and of its script alone."""
    name = str(settings["example"])
    is_installed = program.package == "rl_mind.examples"
    is_stock = is_installed or not program.script or program.is_released_example
    starter = Path(str(program.started_by))
    if starter.suffix == ".py" and not is_stock:
        name = starter.stem
    name = str(program.name or name).partition("/")[0]
    files = {path: source for path, source in program.files.items() if source != program.script}
    if in_sweep and starter.stem != name:  # It may be edited, to add settings.
        files.pop(starter.name, None)
    if not is_stock and installed_example(name):
        name += ".py" if program.started_by else " (edited)"
    digests = {path: source_digest(x) for path, x in (files | {"": program.script}).items()}
    return name, digest_of(digests), digests[""]


def runs_in(folder: Path, settings: dict[str, Any]) -> list[Run]:
    """A run for each seed, or none if the training has not ended."""
    path = folder / CONFIG
    try:
        seeds, path = seeds_in(settings), folder / RESULT
        summary = json.loads(path.read_bytes()) if path.exists() else None
        tests = summary.get("mean_returns", [summary["mean_return"]]) if summary else None
        tests = [*map(float, tests)] if tests else [None] * len(seeds)
        seconds = float(summary.get("seconds", "nan") if summary else "nan") / len(seeds)
        path = folder / EVALUATIONS
        histories = _histories(folder, seeds)
        if not (summary or (all(histories) and histories[0][-1].step >= settings["steps"])):
            return []
        if not all(histories):
            raise UsageError(f"{folder} has lost its evaluations. Use another copy of it.")
        config = {name: value for name, value in settings.items() if name != "example"}
        return [
            Run("", seed, config, history, seconds, {}, seeds, test, folder)
            for seed, history, test in zip(seeds, histories, tests, strict=True)
        ]
    except (UsageError, checkpoint.CheckpointError):
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{path} is damaged ({error!r}). Use another copy of it.") from None


def _histories(folder: Path, seeds: tuple[int, ...]) -> list[list[EvalResult]]:
    if (path := folder / EVALUATIONS).exists():
        record = json.loads(path.read_bytes())
        if typed(record, "version", int) > 1:
            raise UsageError(f"{path} is from a later release. Upgrade rl-mind-eval.")
        return [*map(history_from_json, typed(record, "histories", list))]
    if (folder / CHECKPOINT).exists():
        state = checkpoint.read(folder / CHECKPOINT, "evaluator")
        return [
            [EvalResult(**x) for x in own] for own in state.get("histories", [state["history"]])
        ]
    # Checkpoints are large, and get deleted. The log has each evaluation's mean.
    events = require("tensorboard.backend.event_processing.event_accumulator", "Reading a log")
    log = events.EventAccumulator(str(folder), {"scalars": 0}).Reload()
    tags = [f"eval/reward/seed-{seed}" for seed in seeds] if len(seeds) > 1 else ["eval/reward"]
    logged: list[Any] = [log.Scalars(tag) if tag in log.Tags()["scalars"] else [] for tag in tags]
    means = [{event.step: event.value for event in own} for own in logged]
    return [[EvalResult(x, torch.tensor([own[x]]), False) for x in sorted(own)] for own in means]
