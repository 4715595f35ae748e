"""A sweep's folder: `<name>/seed-<seed>.json` for each run, or `.failed.txt` for a failed one."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from rl_mind.runs._history import history_from_json, typed

from ._configs import Description
from ._results import Failure, Results, Run

FORMAT = "rl-mind run"
VERSION = 1
REPLACED = "replaced-"
_FILE = re.compile(r"seed-(0|[1-9][0-9]*)\.(json|failed\.txt)")
# What some file system refuses in a name, and the escape character itself.
_UNSAFE = re.compile(r'[<>:"/\\|?*%\x00-\x1f]|^\.|[. ]$')
# The first letter of a name that Windows keeps for a device, whatever its extension.
_DEVICE = re.compile(r"^(?=(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|$)).", re.I)


class Stored(NamedTuple):
    run: Run
    described: Description
    code: object  # Its `CodeRecord`, if it has one.


class ConfigFolder(NamedTuple):
    """The folder of one config's runs."""

    name: str
    folder: Path

    @classmethod
    def of(cls, directory: Path, name: str) -> "ConfigFolder":
        """Return the folder for `name`, which need not exist yet."""
        safe = escaped(name)
        if not (directory / safe).is_dir():  # Older sweeps kept the names of devices.
            safe = _DEVICE.sub(_percent, safe)
        return cls(name, directory / safe)

    @classmethod
    def at(cls, folder: Path) -> "ConfigFolder":
        return cls(unquote(folder.name), folder)

    def runs(self, described: Description | None = None) -> dict[int, Stored]:
        """Return the finished runs by seed, which must all have one config: `described`, if any."""
        runs = {}
        for seed, path in self._files("json").items():
            runs[seed] = stored = _read_run(path, self.name, seed)
            self._require_same(path, stored.described, described or stored.described)
            if described is None or described.config_content is None:
                described = stored.described
        return runs

    def set_aside(self, seeds: Iterable[int], run_folders: Iterable[Path]) -> None:
        """Move these runs into a sub-folder, where they no longer count."""
        folder = self.folder / f"{REPLACED}{datetime.now():%Y%m%d-%H%M%S-%f}"
        for path in (*run_folders, *(self.folder / f"seed-{seed}.json" for seed in seeds)):
            folder.mkdir(exist_ok=True)
            path.rename(folder / path.name)

    def failures(self) -> dict[int, Failure]:
        """Return, by seed, the failures that no finished run has replaced."""
        finished = self._files("json")
        return {
            seed: Failure(self.name, seed, path.read_text(encoding="utf-8", errors="replace"))
            for seed, path in self._files("failed.txt").items()
            if seed not in finished
        }

    def store(self, seed: int, described: Description, run: Mapping[str, Any]) -> None:
        """Store a finished run, unless another sweep has just done so."""
        # A claim is lost if the directory is deleted, and older releases make none.
        for other, path in list(self._files("json").items())[:1]:
            self._require_same(path, _read_run(path, self.name, other).described, described)
        head = {"format": FORMAT, "version": VERSION, "seed": seed}
        record = head | described._asdict() | dict(run)
        del record["history"]
        # One line per field and per evaluation: easy to read, and to compare.
        evaluations = ",\n".join(f"    {json.dumps(entry)}" for entry in run["history"])
        fields = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in record.items())
        if not (path := self.folder / f"seed-{seed}.json").exists():
            _write(path, f'{{\n{fields}  "history": [\n{evaluations}\n  ]\n}}\n')
        path.with_suffix(".failed.txt").unlink(missing_ok=True)

    def store_failure(self, seed: int, traceback: str) -> None:
        _write(self.folder / f"seed-{seed}.failed.txt", traceback)

    def _require_same(self, path: Path, stored: Description, wanted: Description) -> None:
        if changes := stored.changes_to(wanted):
            raise ValueError(
                f"The config {self.name!r} has changed since {path} was stored "
                f"({'; '.join(changes)}), and runs of two configs must not mix. Give the new "
                f"config another name or directory, or delete {self.folder}."
            )

    def _files(self, suffix: str) -> dict[int, Path]:
        matches = ((_FILE.fullmatch(path.name), path) for path in self.folder.glob("seed-*"))
        return dict(sorted((int(m[1]), path) for m, path in matches if m and m[2] == suffix))


def stored_results(directory: Path) -> Results:
    """Return everything that sweeps have stored in `directory`, with the names in sorted order."""
    runs: dict[str, list[Run]] = {}
    failures: list[Failure] = []
    for folder in sorted(filter(Path.is_dir, directory.iterdir())):
        store = ConfigFolder.at(folder)
        finished, failed = store.runs(), store.failures()
        if finished or failed:
            if store.name in runs:
                raise ValueError(
                    f"{folder} is the second folder named {store.name!r} once decoded. Move the "
                    "runs into one of them, or rename one."
                )
            runs[store.name] = [stored.run for stored in finished.values()]
            failures += failed.values()
    return Results(runs, failures)


def escaped(name: str) -> str:
    """Percent-encode the characters of `name` that some file system refuses."""
    return _UNSAFE.sub(_percent, name)


def _percent(match: re.Match[str]) -> str:
    return f"%{ord(match[0]):02X}"


def _write(path: Path, text: str) -> None:
    from rl_mind._shared_core import atomic_write

    with atomic_write(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def _read_run(path: Path, name: str, seed: int) -> Stored:
    try:
        # Some tools write NaN bare. As text, the way it is stored, it equals itself.
        record = json.loads(path.read_bytes(), parse_constant=lambda word: str(float(word)))
        if typed(record, "format", str) != FORMAT:
            raise ValueError(f"its format is {record['format']!r}")
        if typed(record, "version", int) <= VERSION:
            content = record.get("config_content")
            described = Description(record["config_class"], record["config"], content)
            return Stored(_parse(record, name, seed, path.parent), described, record.get("code"))
    except (KeyError, TypeError, ValueError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is not a valid result: {reason}. Delete it, and the sweep will run it again."
        ) from error
    raise ValueError(
        f"{path} has format version {record['version']}, and this release reads up to version "
        f"{VERSION}. Upgrade rl-mind-eval."
    )


def _parse(record: Mapping[str, Any], name: str, seed: int, folder: Path) -> Run:
    if typed(record, "seed", int) != seed:
        raise ValueError(f"it holds seed {record['seed']}")
    history = history_from_json(typed(record, "history", list))
    if not history or not all(len(result.rewards) for result in history):
        raise ValueError("its history, or an evaluation in it, is empty")
    seconds, versions = float(record["seconds"]), typed(record, "versions", dict)
    stack = typed(record, "stack", list) if "stack" in record else [seed]
    if seed not in stack:
        raise ValueError(f"its stack {stack} lacks its seed")
    run = Run(name, seed, record["config"], history, seconds, versions, tuple(map(int, stack)))
    if "folder" not in record:
        return run
    own = folder / Path(typed(record, "folder", str)).name
    return replace(run, test_return=float(record["test_return"]), folder=own)
