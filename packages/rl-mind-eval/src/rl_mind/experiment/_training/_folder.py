"""A run's folder: making one, finding one again, and the record of how the run was made."""

import inspect
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rl_mind import checkpoint
from rl_mind.notebook import outputs_directory, run_directory
from rl_mind.support import atomic_write

from ._config import RunConfig, UsageError

CHECKPOINT, BEST, CONFIG, RESULT, SCRIPT = (
    "checkpoint",
    "best.pt",
    "config.json",
    "result.json",
    "script.py",
)


def best_of(seed: object) -> str:
    """The file with the best weights of one member of a stack."""
    return f"best-seed-{seed}.pt"


def new_folder(name: str, config: RunConfig) -> Path:
    """A folder that holds no other run, claimed by writing the settings in it."""
    folder = Path(config.out or run_directory(name))
    try:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise FileExistsError
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / CONFIG).open("x", encoding="utf-8") as file:
            json.dump(_settings(name, config), file, indent=2)
    except FileExistsError:
        raise UsageError(
            f"--out {folder} is not an empty folder. Choose another, or add --resume to carry on "
            "with the run in it."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot write in --out {folder}: {error.strerror}.") from None
    return folder


def folder_to_resume(name: str, config: RunConfig) -> Path:
    """The latest run with these settings, best a saved one; else one that had other steps."""
    candidates = [Path(config.out)] if config.out else [*outputs_directory().glob(f"{name}-*")]
    saved = newest_first(candidates)
    unsaved = [x for x in candidates if (x / CONFIG).is_file() and x not in saved]
    extendable, problems = [], []
    # A run killed before its first checkpoint can start again. One with a best actor has only had
    # its checkpoint deleted.
    for folder in saved + sorted((x for x in unsaved if not (x / BEST).exists()), reverse=True):
        before = stored_settings(folder)
        changes = {
            key: f"{key} was {before[key]} and is now {value}"
            for key, value in _settings(name, config).items()
            if before.get(key, value) != value
        }
        if not changes:
            return folder
        if list(changes) == ["steps"]:
            # A run that the user names may also be cut short, as after a mistyped number.
            least = before
            if config.out and folder in saved:
                least = checkpoint.read(folder / CHECKPOINT, "progress")
            if config.steps >= min(least["steps"], before["steps"]):
                extendable.append(folder)
        problems.append(
            f"{folder} had other settings: {'; '.join(changes.values())}. Only --steps may change, "
            f"and not to fewer than it has taken. Give --resume --out {folder} and no other flag"
        )
    if extendable:
        return extendable[0]
    problems.append(f"{config.out or outputs_directory()} holds no checkpoint of it. Check --out")
    raise UsageError(
        f"Cannot resume {name}: {problems[0]}, or start afresh in another folder, without --resume."
    )


def newest_first(folders: Iterable[Path]) -> list[Path]:
    """Those of `folders` that hold a saved run, by the time of its last save."""
    saved = [x for x in folders if (x / CHECKPOINT).is_file() and (x / CONFIG).is_file()]
    return sorted(saved, key=lambda folder: (folder / CHECKPOINT).stat().st_mtime_ns, reverse=True)


def stored_settings(folder: Path) -> dict[str, Any]:
    """The settings of the run in `folder`, with its name under `"example"`."""
    path = folder / CONFIG
    try:
        settings = json.loads(path.read_bytes())
        if not isinstance(settings, dict) or not {"example", "steps"} <= settings.keys():
            raise ValueError("it must have the keys 'example' and 'steps'")
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"{folder} is not a run's folder: it has no {CONFIG}. Give one such as "
            f"{outputs_directory() / 'ppo-20260101-120000'}."
        ) from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. Use another copy of it.") from None
    return settings


def store_recipe(folder: Path, name: str, config: RunConfig, script: bytes, since: int) -> None:
    """Record the settings and the code that have trained the run from the step `since` on."""
    path = folder / SCRIPT
    if path.exists() and path.read_bytes() != script:
        path.replace(path.with_stem(f"script-until-{since}"))
    write(path, script)
    write(folder / CONFIG, json.dumps(_settings(name, config), indent=2).encode())


def script_of(config: RunConfig, actor: object) -> bytes:
    """The file that defines the classes of both, or nothing if there is none, as in a notebook."""
    modules = {inspect.getmodule(type(part)) for part in (config, actor)}
    file = getattr(modules.pop(), "__file__", None)
    return Path(file).read_bytes() if file and not modules and Path(file).is_file() else b""


def write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def _settings(name: str, config: RunConfig) -> dict[str, Any]:
    return {"example": name, **config.settings()}
