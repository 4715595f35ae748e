"""The table, the curves and the page that compare the runs under some folders."""

import os
import shlex
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from rl_mind._common import UsageError
from rl_mind._common._spreadsheet import as_csv
from rl_mind._common._terminal import printable_lines
from rl_mind.runs._folder import write
from rl_mind.stats import FewSeedsWarning
from rl_mind.stats._summary import aligned

from . import _figures
from ._finding import find
from ._naming import ranked_by_task, text_of
from ._page import by_cause, page
from ._table import Table

StrPath = str | os.PathLike[str]


def report(folders: StrPath | Iterable[StrPath], out: StrPath) -> str:
    """Compare the runs under `folders`, as `rl-mind compare` does, and return the table as text.

    Seeds are grouped by their code and their settings. Groups with one environment and budget are
    ranked by their evaluations, and scored on their test episodes. No code of theirs is run.

    Args:
        folders: Run folders, the directories of sweeps, or folders that hold such.
        out: Where to write `summary.csv`, `curves.png` and `report.html`, in place of earlier ones.

    Raises:
        FileNotFoundError: A folder holds no run.
        ValueError: A file is damaged, or no run has finished.
    """
    given = [*map(Path, [folders] if isinstance(folders, str | os.PathLike) else folders)]
    if (out := Path(out)).is_file():
        raise UsageError(f"--out {out} is a file. Give a folder, for the report's three files.")
    found = find(given)
    tasks = ranked_by_task(found)
    failures = found.failures + [x for y in tasks.values() for group in y for x in group.failures]
    remarks = [*by_cause(failures), *found.notes]
    if not tasks:
        raise UsageError(
            " ".join(["No run has finished, so there is nothing to compare.", *remarks[:1]])
        )
    commands = list(dict.fromkeys(filter(None, found.commands)))
    if not (commands and given == [out]):
        commands.append(shlex.join(["rl-mind", "compare", *map(str, given), "--out", str(out)]))
    with warnings.catch_warnings(action="ignore", category=FewSeedsWarning):  # The verdict says it.
        lost = [group for group in found.by_key.values() if not group.runs]
        tables = [Table.of(x, y, [z for z in lost if z.task == x]) for x, y in tasks.items()]
        curves = _figures.curves(tables)
        html = page(tables, curves, failures, found.notes, commands)
        texts = [f"{x.task}\n{_as_text(x)}\n{x.verdict()}".strip() for x in tables]
    records = [record for table in tables for record in table.records()]
    shown = {group.name for table in tables for group in table.lost}
    others = Counter(failure.name for failure in found.failures if failure.name not in shown)
    records += [{"name": name, "runs": 0, "failed": count} for name, count in others.items()]
    columns = list(dict.fromkeys(name for record in records for name in record))
    rows = [[_cell(record.get(name, "")) for name in columns] for record in records]
    out.mkdir(parents=True, exist_ok=True)
    write(out / "summary.csv", as_csv([columns, *rows]))
    write(out / "curves.png", curves)
    write(out / "report.html", html.encode(errors="backslashreplace"))
    more = [f"And {len(remarks) - 10} more, in the report."] * (len(remarks) > 10)
    text = "\n\n".join(filter(None, [*texts, "\n".join([*remarks[:10], *more])]))
    return printable_lines(text)


def _as_text(table: Table) -> str:
    return "\n".join("  ".join(row).rstrip() for row in aligned(table.cells()))


def _cell(value: object) -> str | float:
    if type(value) in (int, float) and isinstance(value, int | float):
        return value if value == value else ""
    return text_of(value)
