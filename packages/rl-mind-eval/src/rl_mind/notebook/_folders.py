"""Where runs write their files."""

import itertools
import os
from datetime import datetime
from pathlib import Path, PurePath


def outputs_directory() -> Path:
    """The folder of all runs: `outputs`, or `outputs-testing` under `NOTEBOOK_PROFILE=fast-test`.

    The path is relative to the working directory, and the folder may not exist yet.
    """
    profile = os.environ.get("NOTEBOOK_PROFILE", "").strip().lower().replace("_", "-")
    return Path("outputs-testing" if profile == "fast-test" else "outputs")


def run_directory(name: str) -> Path:
    """Create and return a new, empty folder `<outputs>/<name>-<YYYYmmdd-HHMMSS>`.

    Runs that start in the same second, even in different processes, get `-2`, `-3`... appended.

    Args:
        name: The run's name. With `/` it groups runs in sub-folders, as in `"dqn/seed-3"`.
    """
    relative = PurePath(name)
    if not relative.parts or relative.anchor or ".." in relative.parts:
        raise ValueError(
            f"name must be a relative name inside {outputs_directory()}/, such as 'dqn' or "
            f"'dqn/seed-3', got {name!r}"
        )
    stem = outputs_directory() / f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    stem.parent.mkdir(parents=True, exist_ok=True)
    folder, numbers = stem, itertools.count(2)
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = stem.with_name(f"{stem.name}-{next(numbers)}")
        else:
            return folder
