"""A run's folder: making one, finding one again, and the record of how the run was made."""

import contextlib
import glob
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from rl_mind import checkpoint
from rl_mind._common import UsageError, require
from rl_mind._shared_core import atomic_write
from rl_mind.notebook import outputs_directory, run_directory

from ._config import RunConfig, is_given
from ._program import CODE, ORIGIN, SCRIPT, Program
from ._settings import is_stored_as

CHECKPOINT, BEST, CONFIG, RESULT = "checkpoint", "best.pt", "config.json", "result.json"
EVALUATIONS = "evaluations.json"
_LOCK = ".lock"


def best_of(seed: object) -> str:
    """The file with the best weights of one member of a stack."""
    return f"best-seed-{seed}.pt"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system frees the lock if this process is killed."""
    filelock = require("filelock", "A training run")
    try:
        held = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise UsageError(
            f"The run in {folder} is still going. Stop it first, or choose another --out."
        ) from None
    with held:
        yield


def new_folder(name: str, config: RunConfig, program: Program) -> tuple[Path, list[Path]]:
    """Claim a folder that has no other run. Returns it, and the folders that were made for it."""
    root = Path(config.out or outputs_directory())
    made = [x for x in (root, *root.parents) if not x.exists()]
    folder = Path(config.out or run_directory(program.name or name))
    made += [] if config.out else [folder]
    _check_empty(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write in --out {folder}: {error.strerror}.") from None
    with locked(folder):
        _check_empty(folder)  # A rival may have come and gone since.
        with removed_if_refused(folder, made):
            store_recipe(folder, name, config, program, 0)
    return folder, made


@contextlib.contextmanager
def removed_if_refused(
    folder: Path, made: list[Path] | None, has_trained: Callable[[], bool] = lambda: False
) -> Iterator[None]:
    """A refusal removes a new run's folder, unless it has a checkpoint or a file of the user's.

    So does any error before it has trained, such as running out of memory.
    """
    try:
        yield
    except Exception as error:
        if has_trained() and not isinstance(error, ValueError | TypeError | OSError):
            raise
        own = [*folder.glob("events.out.*"), *(folder / x for x in (CONFIG, SCRIPT, ORIGIN, _LOCK))]
        if made is not None and {*folder.glob("*")} <= {*own, folder / CODE}:
            shutil.rmtree(folder / CODE, ignore_errors=True)
            for path in own:
                with contextlib.suppress(OSError):  # Windows keeps a lock's file while it is held.
                    path.unlink()
            for path in sorted(made, key=lambda path: -len(path.parts)):
                with contextlib.suppress(OSError):
                    path.rmdir()
        raise


def _check_empty(folder: Path) -> None:
    if folder.is_file() or (folder.exists() and any(x.name != _LOCK for x in folder.iterdir())):
        raise UsageError(
            f"--out {folder} is not an empty folder. Choose another, or add --resume to carry on "
            "with the run in it."
        )


def folder_to_resume(name: str, config: RunConfig, program: Program) -> Path:
    """The latest run with these settings, best a saved one; else one that had other steps."""
    candidates = [Path(config.out)] if config.out else _named({name, program.name or name})
    saved = newest_first(candidates)
    unsaved = [x for x in candidates if (x / CONFIG).is_file() and x not in saved]
    extendable, problems, others = [], [], []
    # A run killed before its first checkpoint can start again. One with a best actor has only had
    # its checkpoint deleted.
    for folder in saved + sorted((x for x in unsaved if not (x / BEST).exists()), reverse=True):
        try:
            before = stored_settings(folder)
        except UsageError as damage:
            if config.out:
                raise
            others.append(str(damage).partition(". ")[0])
            continue
        if not config.out and not _is_run_of(program, folder, name):
            others.append(f"another file began {folder}. To take it over, add --out {folder}")
            continue
        changes = {
            key: f"{key} was {before[key]} and is now {value}"
            for key, value in settings_of(name, config).items()
            if before.get(key, value) != value
            and not is_stored_as(before[key], getattr(config, key, value))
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
    nothing = f"{config.out or outputs_directory()} holds no checkpoint of it. Check --out"
    raise UsageError(
        f"Cannot resume {name}: {[*problems, *others, nothing][0]}, or start afresh in another "
        "folder, without --resume."
    )


def _named(names: Iterable[str]) -> list[Path]:
    return [x for name in names for x in outputs_directory().glob(f"{glob.escape(name)}-*")]


def resumes_as_it_is(config: RunConfig) -> bool:
    """Whether `config` is to resume a run under `outputs/` that has just its settings."""
    if config.out or not config.resume:
        return False
    settings = config.settings()
    for folder in newest_first(outputs_directory().glob("*")):
        with contextlib.suppress(UsageError):  # It may be another script's.
            stored = stored_settings(folder)
            names = stored.keys() - {"example"} - ({"steps"} if is_given("steps") else set())
            if names <= settings.keys() and stored.get("env") == settings.get("env"):
                others = (name for name in names if stored[name] != settings[name])
                return all(is_stored_as(stored[name], getattr(config, name)) for name in others)
    return False


def _is_run_of(program: Program, folder: Path, name: str) -> bool:
    stored = Program.stored(folder)
    if stored.started_by is not None:
        return stored.started_by == program.started_by or not stored.changes_to(program)
    # An older folder does not say, so it goes to the same code, or to the file named after it.
    started_by = str(program.started_by)
    is_namesake = Path(started_by).name == f"{name}.py"
    is_example = started_by == f"rl_mind.examples.{name}" and stored.is_released_example
    return stored.script in (b"", program.script) or is_namesake or is_example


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
        name, steps = settings["example"], settings["steps"]
        if not (isinstance(name, str) and isinstance(steps, int | float)):
            raise ValueError("its 'example' must be a name, and its 'steps' a number")
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(
            f"{folder} is not a run's folder: it has no {CONFIG}. Give one such as "
            f"{outputs_directory() / 'ppo-20260101-120000'}."
        ) from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. Use another copy of it.") from None
    return settings


def store_recipe(folder: Path, name: str, config: RunConfig, program: Program, since: int) -> None:
    """Record the settings and the code that have trained the run from the step `since` on."""
    settings = settings_of(name, config)
    program.store(folder, settings, since)
    write(folder / CONFIG, json.dumps(settings, indent=2).encode())


def write(path: Path, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def settings_of(name: str, config: RunConfig) -> dict[str, Any]:
    return {"example": name, **config.settings()}
