"""Sweeping a `train(config)`, such as an example's, whose every run has a folder of its own."""

import inspect
import shutil
import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from rl_mind._common import as_json, json_number
from rl_mind._common._content import default_of
from rl_mind._common.code._record import CodeRecord, changes
from rl_mind.runs._config import RunConfig, StackConfig
from rl_mind.stats import FewSeedsWarning

Seeds = tuple[int, ...]


def takes_only_a_config(train: Callable[..., object], config: object, name: str) -> bool:
    try:
        inspect.signature(train).bind(config, 0)
    except ValueError:  # It has no signature to read.
        return False
    except TypeError:
        if not isinstance(config, RunConfig):
            raise TypeError(
                "train must take (config, seed). It may take only a config if that is a "
                f"RunConfig, as an example's is, but {name!r} is a {type(config).__name__}."
            ) from None
        if config.out or config.seed or getattr(config, "seeds", 1) != 1:
            raise ValueError(
                f"The config {name!r} sets its out, seed or seeds, which the sweep chooses for "
                "each run. Leave them out, and give the sweep its seeds and its directory."
            ) from None
        return True
    return False


def folder_for(parent: Path, seeds: Seeds) -> Path:
    name = f"seed-{seeds[0]}" if len(seeds) == 1 else f"seeds-{seeds[0]}-{seeds[-1]}"
    return (parent / name).absolute()  # A worker may be in another folder.


def begun_in(parent: Path) -> dict[Path, dict[str, Any]]:
    """The settings of each run folder that a config has."""
    from rl_mind.runs._folder import CONFIG, stored_settings

    return {x.parent.absolute(): stored_settings(x.parent) for x in parent.glob(f"seed*/{CONFIG}")}


def has_settings(stored: Mapping[str, Any], config: RunConfig) -> bool:
    """Whether a run with these `stored` settings is one of `config`, whatever its seeds."""
    defaults = {field.name: default_of(field) for field in fields(config)}  # For newer fields.
    return all(
        value == (stored[name] if name in stored else as_json(defaults.get(name)))
        for name, value in config.settings().items()
        if name not in ("seed", "seeds")
    )


def has_other_code(folder: Path, code: CodeRecord) -> bool:
    from rl_mind import checkpoint
    from rl_mind.runs._folder import CHECKPOINT

    path = folder / CHECKPOINT
    progress = checkpoint.read(path, "progress") if path.exists() else {}
    return bool(changes(progress.get("sweeps_code") or {}, code))


def train_in(folder: Path, train: Callable[..., object], config: RunConfig, seeds: Seeds) -> object:
    """Make the run of `seeds` in `folder`, or carry on with it."""
    from rl_mind.runs._folder import CHECKPOINT, CONFIG

    is_begun = (folder / CONFIG).exists()
    if folder.exists() and not (is_begun or (folder / CHECKPOINT).exists()):
        shutil.rmtree(folder)  # It was killed while it was being made.
    config = replace(config, seed=seeds[0], out=folder, resume=is_begun, quiet=True)
    if isinstance(config, StackConfig) and len(seeds) > 1:
        config = replace(config, seeds=seeds)
    with warnings.catch_warnings(action="ignore", category=FewSeedsWarning):  # It is one stack.
        return train(config)


def with_tests(runs: list[dict[str, Any]], result: Any) -> list[dict[str, Any]]:
    """What is stored of each seed, with what the `RunResult` adds."""
    if not hasattr(result, "summary"):
        raise TypeError(f"train(config) must return run.finish(), got {result!r:.80}.")
    tests = result.summary.get("mean_returns", [result.summary["mean_return"]])
    seconds = round(result.summary["seconds"] / len(runs), 3)  # With those before a resume.
    shared = {"seconds": seconds, "folder": result.folder.name}
    return [x | shared | {"test_return": json_number(y)} for x, y in zip(runs, tests, strict=True)]
