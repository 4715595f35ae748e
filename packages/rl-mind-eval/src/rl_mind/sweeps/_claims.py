"""Keeping a name for one config while a sweep runs, even before it has stored anything.

A running sweep lists its configs in `.sweep-<token>.json` and locks `.sweep-<token>.lock`. The
system frees the lock if the sweep is killed, and a list without a lock counts for nothing.
"""

import contextlib
import json
import random
import secrets
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from rl_mind._common import require

from ._configs import Description

_ATTEMPTS = 6


@contextlib.contextmanager
def claimed(directory: Path, configs: Mapping[str, Description]) -> Iterator[None]:
    """Hold the names of `configs`, or raise if a running sweep has another config under one."""
    directory.mkdir(parents=True, exist_ok=True)
    for _ in range(_ATTEMPTS):
        # Publishing comes before looking, so of two rivals at least one sees the other.
        with _published(directory, configs) as own:
            others = (path for path in directory.glob(".sweep-*.json") if path != own)
            conflicts = [found for path in others for found in _conflicts(path, configs)]
            if not conflicts:
                yield
                return
        # If each saw the other, the first to come back wins.
        time.sleep(random.SystemRandom().uniform(0, 0.1))
    raise ValueError(
        f"Another sweep is running in {directory}, and {', and '.join(conflicts)}. Runs of two "
        "configs must not mix. Give the new config another name or directory, or stop that sweep."
    )


@contextlib.contextmanager
def _published(directory: Path, configs: Mapping[str, Description]) -> Iterator[Path]:
    path = directory / f".sweep-{secrets.token_hex(8)}.json"
    partial = path.with_suffix(".partial")
    try:
        with require("filelock", "A sweep").FileLock(path.with_suffix(".lock")):
            # Some file systems give one folder to names that differ only by case.
            partial.write_text(json.dumps({name.casefold(): c for name, c in configs.items()}))
            yield partial.replace(path)
    finally:
        _remove(path)


def _conflicts(path: Path, configs: Mapping[str, Description]) -> list[str]:
    """Compare with the sweep that published `path`, or clear up after it if it has ended."""
    filelock = require("filelock", "A sweep")
    try:
        with filelock.FileLock(path.with_suffix(".lock"), timeout=0):
            pass
    except (filelock.Timeout, PermissionError):  # Another user's lock is taken to be held.
        with contextlib.suppress(FileNotFoundError):
            theirs = json.loads(path.read_bytes())
            return [
                f"the config {name!r} has changed since it began ({'; '.join(changes)})"
                for name, config in configs.items()
                if name.casefold() in theirs
                and (changes := Description(*theirs[name.casefold()]).changes_to(config))
            ]
    _remove(path)
    return []


def _remove(path: Path) -> None:
    for suffix in (".json", ".partial", ".lock"):
        with contextlib.suppress(OSError):  # Gone already, or open elsewhere on Windows.
            path.with_suffix(suffix).unlink()
