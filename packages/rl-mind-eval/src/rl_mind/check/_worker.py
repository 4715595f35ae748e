"""The process in which a file is checked. It takes its job as JSON, and leaves `report.json`."""

import contextlib
import json
import linecache
import os
import shutil
import signal
import sys
import threading
from dataclasses import asdict, replace
from pathlib import Path

from rl_mind._common import UsageError

from ._check import examine
from ._contract import Actions
from ._findings import crash
from ._imports import is_notebook
from ._module import check_module, offers_train
from ._report import Finding, Report
from ._script import Script, Workplace
from ._trial import Program


def report_on(
    path: str,
    folder: str,
    actions: Actions | None,
    args: list[str],
    seed: int,
    steps: int | None,
    patience: float,
) -> Report:
    place = Workplace(Path(path), Path(folder, "work"))
    try:
        script = Script(place, args)
    except SyntaxError as error:
        report = Report((crash(error, is_script=True),))
    else:
        if not is_notebook(place.file) and offers_train(script.trees[str(place.file)]):
            if args:
                raise UsageError("Its `train` is called directly, so it takes no arguments.")
            report = check_module(place.file, actions, seed, steps, patience)
        else:
            script.prepare()
            report = examine(Program(script.run, None, patience), seed, steps)
    return replace(report, findings=tuple(_in_original(x, place) for x in report.findings))


def _in_original(found: Finding, place: Workplace) -> Finding:
    """With the user's own file in the place of the copy."""
    found = replace(found, observed=found.observed.replace(f"{place.root}{os.sep}", ""))
    if not (found.file and found.line):
        return found
    code = linecache.getline(found.file, found.line).strip()
    file, _, cell = found.file.partition(Script.CELL)
    return replace(found, file=place.original(file), cell=int(cell) if cell else None, code=code)


def _end_with_parent(folder: str) -> None:
    """The program itself gets an empty input."""
    parent = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def wait() -> None:
        os.read(parent, 1)
        shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(AttributeError):  # Windows has no process groups.
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def main() -> None:
    job, worker = json.loads(sys.argv[1]), os.getpid()
    _end_with_parent(job["folder"])
    try:
        result = asdict(report_on(**job))
    except UsageError as error:
        result = {"error": str(error)}
    except Exception as error:
        result = {"error": f"The check itself failed, with {type(error).__name__}: {error}"}
    if os.getpid() == worker:  # The program may have forked.
        Path(job["folder"], "report.json").write_text(json.dumps(result), "utf-8")
    os._exit(0)  # Without waiting for the program's threads.


if __name__ == "__main__":
    main()
