"""All the runs under some folders, by their code and their settings."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from rl_mind._common.code._record import digest_of
from rl_mind.runs._config import seeds_in
from rl_mind.runs._folder import CONFIG, stored_settings
from rl_mind.runs._program import Program
from rl_mind.sweeps._results import Failure, Run
from rl_mind.sweeps._store import REPLACED, ConfigFolder

from ._reading import is_run_folder, program_of, runs_in

COMMANDS, FAILED = "commands.txt", "failed.json"
_SKIPPED = (".", "__MACOSX", REPLACED)
_NO_SETTINGS = {"example", "seed", "seeds", "out", "resume", "quiet", "video", "device"}


@dataclass
class Group:
    """The seeds of one program with the same settings. `_naming` fills in the last fields.

    Attributes:
        source: A folder with its code.
        task: Its environment and its budget. Groups are compared only within one.
        varied: Those of its settings in which a program's groups differ, as text.
        apart: Those in which only the programs differ.
        colour: The place of its program among all.
    """

    program: str
    code: str
    settings: dict[str, Any]
    source: Path
    runs: dict[int, Run] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    task: str = ""
    varied: dict[str, str] = field(default_factory=dict)
    apart: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    colour: int = 0


@dataclass
class Found:
    """What the folders hold.

    Attributes:
        failures: Those of the configs that have no finished run. A group has its own.
        lost: The folders of those configs.
        notes: What was left out, and why.
        commands: Those that made the studies.
        codes: The one code that counts for each program of each study.
    """

    by_key: dict[str, Group] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    lost: list[ConfigFolder] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    codes: dict[tuple[object, ...], str] = field(default_factory=dict)

    def group(self, program: str, code: str, config: object, source: Path) -> Group:
        given = config if isinstance(config, dict) else {"config": config}
        settings = {name: value for name, value in given.items() if name not in _NO_SETTINGS}
        alike = json.loads(json.dumps(settings), parse_int=float)  # So that 1 equals 1.0.
        key = digest_of([program, code, alike])
        return self.by_key.setdefault(key, Group(program, code, settings, source))

    def add(self, group: Group, run: Run, source: Path) -> None:
        numbers = [result.mean for result in run.history] + [run.test_return or 0]
        if not np.isfinite(numbers).all():
            group.failures.append(Failure("", run.seed, f"A return in {source} is not finite."))
        elif group.runs.setdefault(run.seed, run) is not run:
            first = group.runs[run.seed].folder or group.source
            if first.resolve() != source.resolve():
                self.notes.append(f"Seed {run.seed} of {source} is left out: {first} has it too.")


def find(folders: Iterable[str | os.PathLike[str]]) -> Found:
    found = Found()
    has_runs: dict[Path, bool] = {}

    def visit(folder: Path) -> bool:
        if (real := folder.resolve()) in has_runs:
            return has_runs[real]
        has_runs[real] = True
        if is_run_folder(folder):
            _add_run_folder(found, folder)
        elif not _add_config_folder(found, ConfigFolder.at(folder)):
            if (folder / COMMANDS).is_file():
                found.commands += (folder / COMMANDS).read_text("utf-8-sig", "replace").splitlines()
            inner = [x for x in sorted(folder.iterdir()) if not x.name.startswith(_SKIPPED)]
            has_runs[real] = any([*map(visit, filter(Path.is_dir, inner))])
        return has_runs[real]

    for folder in map(Path, folders):
        if not folder.is_dir():
            raise FileNotFoundError(f"{folder} is not a folder. Give that of a run or of a study.")
        if not visit(folder):
            raise FileNotFoundError(
                f"{folder} holds no run folder, and no <name>/seed-<seed>.json."
            )
    for store in found.lost:  # Only now is the code of their programs known.
        _add_lost(found, store)
    return found


def _add_run_folder(found: Found, folder: Path) -> None:
    settings = stored_settings(folder)
    if not (runs := runs_in(folder, settings)):
        found.notes.append(f"{folder} is left out, since its run has not ended.")
        return
    program = Program.stored(folder)
    group = found.group(*program_of(program, settings, in_sweep=False)[:2], settings, folder)
    if group.runs and not program.script:  # As from a notebook.
        note = f"Runs of {group.program} have no copy of their code, so it is taken to be the same."
        found.notes += [note] * (note not in found.notes)
    for run in runs:
        found.add(group, run, folder)


def _add_config_folder(found: Found, store: ConfigFolder) -> bool:
    """Add what a sweep has stored of one config, if the folder is such a one."""
    finished, failed = store.runs(), store.failures()
    if not (finished or failed):
        return False
    for path in sorted(store.folder.glob(f"seed*/{CONFIG}")):
        if set(seeds_in(stored_settings(path.parent))) - finished.keys() - failed.keys():
            found.notes.append(f"{path.parent} is left out, since its run has not ended.")
    if not finished:
        found.lost.append(store)
        return True
    runs, study = [stored.run for stored in finished.values()], store.folder.resolve().parent
    if folder := next((x.folder for x in runs if x.folder and is_run_folder(x.folder)), None):
        settings = stored_settings(folder)
        name, code, script = program_of(Program.stored(folder), settings, in_sweep=True)
        if (study / COMMANDS).exists():  # The command holds each program to one code.
            name, script = store.name.partition(",")[0], ""
        group = found.group(
            name, found.codes.setdefault((study, name, script), code), settings, folder
        )
    else:  # Only its name tells its program. That of a grid lists the settings.
        name = re.split(r"\w+=", store.name)[0].strip(" ,:") or study.name
        record = digest_of(next(iter(finished.values())).code or str(study))
        code = found.codes.setdefault((study, name, ""), record)
        group = found.group(name, code, runs[0].config, store.folder)
    for run in runs:
        found.add(group, run, run.folder or store.folder)
    group.failures += failed.values()
    return True


def _add_lost(found: Found, store: ConfigFolder) -> None:
    failures, name = store.failures().values(), store.name.partition(",")[0]
    try:
        settings = json.loads((store.folder / FAILED).read_bytes())["settings"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):  # Its name is all there is.
        found.failures += failures
        return
    code = found.codes.get((store.folder.resolve().parent, name, ""), "")
    found.group(name, code, settings, store.folder).failures += failures
