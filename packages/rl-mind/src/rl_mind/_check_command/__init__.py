"""`rl-mind check`: its flags, and the table of a class."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from rl_mind._common._spreadsheet import as_csv
from rl_mind._common._terminal import print_text, printable
from rl_mind.check import Mark, check_class, check_file

_STATUS = {"passed": 0, "failed": 1, "unchecked": 2, "undecided": 3}
_COLUMNS = ("submission", "verdict", "finding", "where", "seconds")
_STANDARD_OUTPUT = Path("-")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rl-mind check",
        usage="%(prog)s PATH [PATH ...] [options] [-- the script's own arguments]",
        description="Look for bugs in PyTorch programs that learn on Gymnasium or gym. This runs "
        "them, and is no sandbox. The exit status is 1 for a bug, 2 if a file cannot be checked, "
        "and 3 if a check is undecided.",
    )
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="a script, a notebook, or a folder of submissions",
    )
    add("--seed", type=int, default=0, help="decides the runs (default: 0)")
    add("--steps", type=int, help="the first run's budget, for a slow learner")
    add("--patience", type=float, default=30, help="seconds without a step that count as a hang")
    add("--timeout", type=float, help="seconds for a whole check (default: 180 in a class)")
    add(
        "--actions",
        choices=["discrete", "continuous"],
        help="for train(task); by default, each that it takes",
    )
    add = parser.add_argument_group("for a class").add_argument
    add("--csv", type=Path, metavar="FILE", help="write the table for a spreadsheet")
    add(
        "--json",
        type=Path,
        nargs="?",
        const=_STANDARD_OUTPUT,
        metavar="FILE",
        help="print the table as JSON, with each whole report, or write it to a .json file",
    )
    add("--main", metavar="NAME", help="the file to run in each submission's folder")
    add("--jobs", type=int, help="how many to check at a time (default: one for each core)")
    return parser


def check_command(words: list[str]) -> None:
    ours = words[: words.index("--")] if "--" in words else words
    parser = _parser()
    chosen = parser.parse_intermixed_args(ours)
    if chosen.json not in (None, _STANDARD_OUTPUT) and chosen.json.suffix != ".json":
        chosen.paths, chosen.json = [chosen.json, *chosen.paths], _STANDARD_OUTPUT
    if not chosen.paths:
        parser.error("name a script, a notebook or a folder to check")
    for file in filter(None, (chosen.csv, chosen.json)):
        if file.suffix.lower() in (".py", ".ipynb") or file.is_dir():
            parser.error(f"the table would overwrite {file}. Give it a name such as marks.csv")
        if file != _STANDARD_OUTPUT and not os.access(
            file if file.exists() else file.parent, os.W_OK
        ):
            parser.error(f"cannot write {file}. Name a file in a folder that exists")
    options = {name: getattr(chosen, name) for name in ("actions", "seed", "steps", "patience")}
    options |= {"args": words[len(ours) + 1 :]}
    options |= {} if chosen.timeout is None else {"timeout": chosen.timeout}
    first, *others = chosen.paths
    try:
        if others or first.is_dir() or chosen.csv or chosen.json:
            marks = check_class(chosen.paths, main=chosen.main, jobs=chosen.jobs, **options)
            _show(marks, chosen.csv, chosen.json)
            status = min({_STATUS[x.verdict] for x in marks} - {0}, default=0)
        else:
            print(f"Checking {first}, which may take a minute.", file=sys.stderr)
            report = check_file(first, **options)
            print_text(report)
            status = _STATUS[report.verdict]
    except KeyboardInterrupt:
        parser.exit(130, "\nStopped. Nothing was written.\n")
    except TimeoutError as error:
        parser.exit(_STATUS["undecided"], f"Undecided: {error}\n")
    except (ValueError, OSError) as error:  # The program's own errors are findings.
        parser.exit(_STATUS["unchecked"], f"error: {error}\n")
    if status:
        sys.exit(status)


def _show(marks: list[Mark], csv_file: Path | None, json_file: Path | None) -> None:
    rows = [_COLUMNS, *([str(getattr(x, name)) for name in _COLUMNS] for x in marks)]
    as_json = json.dumps([asdict(x) for x in marks], indent=2)
    if json_file == _STANDARD_OUTPUT:
        print(as_json)
    else:
        shown = [[printable(x) for x in row] for row in rows]
        widths = [min(max(map(len, column)), 36) for column in zip(*shown, strict=True)]
        print_text("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in shown))
    if json_file not in (None, _STANDARD_OUTPUT):
        json_file.write_text(as_json + "\n", "utf-8")
    if csv_file:
        csv_file.write_bytes(
            as_csv([_COLUMNS, *([getattr(x, y) for y in _COLUMNS] for x in marks)])
        )
