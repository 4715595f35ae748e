"""Checking the submissions of a whole class."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any, Literal

from rl_mind._common import UsageError, checked_seed, require

from ._file import check_file, refuse_bad_options
from ._imports import files_of, is_notebook

_SUFFIXES = (".py", ".ipynb")
_FIRST_CHOICES = ("main", "train", "run")
_LAST_CHOICES = ("test", "plot", "eval", "play", "setup", "conftest", "__init__")


@dataclass(frozen=True)
class Mark:
    """What came of one submission.

    Attributes:
        submission: The name of its file or folder.
        verdict: That of its report, or "unchecked" if it has none.
        finding: The name of its first finding, or "timeout", or why it could not be checked.
        where: The file and the line of that finding, if they are known.
        seconds: How long its check took.
        report: The whole text.
    """

    submission: str
    verdict: Literal["passed", "failed", "undecided", "unchecked"]
    finding: str
    where: str
    seconds: float
    report: str


def check_class(
    paths: Iterable[str | os.PathLike[str]],
    *,
    main: str | None = None,
    jobs: int | None = None,
    timeout: float | None = 180.0,
    **options: Any,
) -> list[Mark]:
    """Check many submissions at once, each in its own process. They **are run**.

    Args:
        paths: Files, or folders in which each script, notebook and subfolder is a submission.
        main: The name of the file to run in each subfolder. By default, it is the one that no
            other imports, and `main`, `train` or `run` among several.
        jobs: How many to check at a time. By default, one for each core.
        timeout: The seconds after which a submission is given up as undecided.
        **options: Go to `check_file`.
    """
    refuse_bad_options(
        options.get("actions"), options.get("steps"), options.get("patience"), timeout
    )
    checked_seed(options.get("seed", 0))
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs must be at least 1, got {jobs}")
    submissions = _submissions([Path(x) for x in paths])
    names = [x.name for x in submissions]
    if len(set(names)) < len(names):
        names = [str(x) for x in submissions]

    def mark(number: int) -> tuple[int, Mark]:
        return number, _mark(names[number], submissions[number], main, timeout, options)

    cores = require("joblib", "Checking a class").cpu_count()
    progress = require("tqdm", "Checking a class").tqdm
    with ThreadPool(jobs or cores) as pool:  # Each thread only waits for a process.
        marks = pool.imap_unordered(mark, range(len(names)))
        shown = progress(marks, total=len(names), unit="submission", file=sys.stderr)
        return [each for _, each in sorted(shown)]


def _submissions(paths: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise UsageError(f"There is no {path}. Name a file, or a folder of submissions.")
        if not path.is_dir():
            found.append(path)
            continue
        inside = [x for x in sorted(path.iterdir()) if not _is_hidden(x.name)]
        programs = [x for x in inside if x.is_dir() or x.suffix.lower() in (*_SUFFIXES, ".zip")]
        if not programs:
            raise UsageError(f"{path} holds no .py file, notebook or folder to check.")
        found += programs
    return list(dict.fromkeys(found))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__pycache__", "__MACOSX", "site-packages")


def _program_in(folder: Path, main: str | None) -> Path:
    files = [x for x in sorted(folder.rglob("*")) if x.suffix.lower() in _SUFFIXES and x.is_file()]
    files = [x for x in files if not any(map(_is_hidden, x.relative_to(folder).parts))]
    if main:
        starts = [x for x in files if x.name == main]
    else:
        programs = [x for x in files if not x.stem.lower().startswith(_LAST_CHOICES)]
        imported = {x for file in programs for x in files_of(file)[1:]}
        exported = {x.with_suffix(".py") for x in files if is_notebook(x)}
        starts = [x for x in files if x not in imported | exported] or files

    def rank(file: Path) -> tuple[bool, int, int]:
        name = file.stem.lower()
        choices = [name.startswith(x) for x in _FIRST_CHOICES] + [True]
        return name.startswith(_LAST_CHOICES), len(file.parts), choices.index(True)

    best = [x for x in starts if rank(x) == min(map(rank, starts))]
    if not best:
        raise UsageError(f"It holds no {main or '.py file or notebook'}.")
    if len(best) > 1:
        choices = " and ".join(str(x.relative_to(folder)) for x in best[:2])
        raise UsageError(f"Both {choices} could be the program. Name it with --main.")
    return best[0]


def _mark(
    name: str, path: Path, main: str | None, timeout: float | None, options: dict[str, Any]
) -> Mark:
    start = time.monotonic()

    def seconds() -> float:
        return round(time.monotonic() - start, 1)

    try:
        if path.suffix.lower() == ".zip" and path.is_file():
            raise UsageError("It is an archive. Unpack it into a folder.")
        file = _program_in(path, main) if path.is_dir() else path
        report = check_file(file, timeout=timeout, **options)
    except TimeoutError as error:
        return Mark(name, "undecided", "timeout", "", seconds(), str(error))
    except (UsageError, OSError) as error:
        return Mark(name, "unchecked", str(error.__cause__ or error), "", seconds(), str(error))
    found, where = next(((x.name, x.where) for x in report.findings), ("", ""))
    where = where.removeprefix(f"{path.parent}{os.sep}")
    return Mark(name, report.verdict, found, where, seconds(), str(report))
