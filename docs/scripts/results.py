"""Train the examples, then redraw the tables and curves of docs/results.md.

Each row's runs are kept in docs/data/, so rows can be redone alone, or side by side.
"""

import argparse
import fnmatch
import importlib
import json
import math
import os
import re
import shutil
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from result_rows import DATA, ROWS, SECTIONS, Row, Runs, median, stored_runs

from rl_mind import plots, stats
from rl_mind.evaluation import EvalResult

DOCS = Path(__file__).parents[1]
sys.path.insert(0, str(DOCS / "examples"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a file to write, which then takes the place of `path` in one step."""
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{os.getpid()}-{path.name}")
    yield draft
    draft.replace(path)


def run_row(row: Row) -> None:
    """Train each seed as `hatch run train` would, and store the row."""
    name, *flags = row.command.split()
    example, reporting = importlib.import_module(name), importlib.import_module("reporting")
    runs = []
    for seed in range(row.seeds):
        with tempfile.TemporaryDirectory() as folder:
            args = [*flags, "--seed", str(seed), "--out", folder, "--quiet"]
            config = reporting.parse(example.Config, getattr(example, "tuned", None), args)
            began = time.process_time()
            result = example.train(config)
        run = {"seed": seed, **result.summary, "cpu_seconds": round(time.process_time() - began, 1)}
        print(row.key, json.dumps(run), flush=True)
        runs.append(
            {**run, "curve": [[x.step, round(x.mean, 3)] for x in result.evaluator.history]}
        )
    settings = {key: value for key, value in config.settings().items() if key != "seed"}
    lines = ",\n".join(json.dumps(run, separators=(",", ":")) for run in runs)
    with replacing(DATA / f"{row.key}.json") as file:
        file.write_text(f'{{"settings": {json.dumps(settings)},\n"runs": [\n{lines}\n]}}\n')


def table(section: str, rows: dict[Row, Runs]) -> str:
    fields = SECTIONS[section]
    titles = [f"{title}: median (each seed)" for title, _ in fields.values()]
    lines = [["Task", "`hatch run train`", "Steps", *titles, "Bar", "CPU seconds"]]
    lines.append(["---", "---", "--:", *["---"] * len(fields), "---", "--:"])
    for row, runs in rows.items():
        scores = [
            f"**{median(runs, field):{form}}** ({', '.join(f'{x[field]:{form}}' for x in runs)})"
            for field, (_, form) in fields.items()
        ]
        bar = ""
        if row.bar is not None:
            bar = f"{row.bar.text}: {'met' if row.bar.is_met(runs) else '**missed**'}"
        steps, seconds = f"{median(runs, 'steps'):,.0f}", f"{median(runs, 'cpu_seconds'):.0f}"
        lines.append([row.task, f"`{row.command}`", steps, *scores, bar, seconds])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def picture(rows: dict[Row, Runs]) -> Figure:
    """A panel of learning curves for each task."""
    panels: dict[str, dict[str, Any]] = {}
    for row, runs in rows.items():
        panels.setdefault(row.task, {})[row.label or row.command.split()[0]] = [
            [EvalResult(step, torch.tensor([mean]), False) for step, mean in run["curve"]]
            for run in runs
        ]
    height = math.ceil(len(panels) / 2)
    figure = Figure(figsize=(10, 3.1 * height), layout="constrained")
    for place, (task, curves) in enumerate(panels.items(), 1):
        with warnings.catch_warnings(action="ignore", category=stats.FewSeedsWarning):
            axes = plots.learning_curves(curves, ax=figure.add_subplot(height, 2, place))
        axes.set_title(task)
        lengths = [runs[0][-1].step for runs in curves.values()]
        if max(lengths) > 5 * min(lengths):  # Or the quick learners would be a vertical line.
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.legend(fontsize="small", loc="lower right")
    return figure


def redraw() -> None:
    """Make each section's table and picture from the stored runs."""
    for section in SECTIONS:
        rows = {x: runs for x in ROWS if x.section == section and (runs := stored_runs(x.key))}
        if not rows:
            continue
        with replacing(DOCS / "images" / f"results-{section}.png") as file:
            picture(rows).savefig(file, dpi=100)
        fill_in(section, table(section, rows))


def fill_in(section: str, text: str) -> None:
    """Replace what stands between a section's two comments in the page."""
    start, end = f"<!-- table: {section} -->", "<!-- end of table -->"
    page = (DOCS / "results.md").read_text("utf-8")
    block = f"{start}\n\n{text}\n{end}"
    page, found = re.subn(f"{start}.*?{end}", lambda _: block, page, flags=re.DOTALL)
    if not found:
        sys.exit(f"results.md has no place for {section}. Add the lines {start} and {end}")
    with replacing(DOCS / "results.md") as file:
        file.write_text(page, "utf-8")


def run_comparison() -> None:
    """Run compare.py afresh, and put its picture and verdict in the page."""
    example = importlib.import_module("compare")
    with tempfile.TemporaryDirectory() as folder:
        verdict = example.compare(example.Config(out=Path(folder), jobs=1))
        shutil.copy(Path(folder, "compare.png"), DOCS / "images" / "results-compare.png")
    fill_in("compare", f"```text\n{verdict}\n```\n")


def main() -> None:
    keys = [*(row.key for row in ROWS), "compare"]
    parser = argparse.ArgumentParser(prog="hatch run results", description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"names or patterns among: {', '.join(keys)}")
    parser.add_argument("--draw", action="store_true", help="train nothing, use the stored runs")
    arguments = parser.parse_args()
    patterns = arguments.rows or ["*"]
    if unknown := [pattern for pattern in patterns if not fnmatch.filter(keys, pattern)]:
        parser.error(f"no row matches {unknown[0]!r}. The rows are: {', '.join(keys)}")
    chosen = [row for row in ROWS if any(fnmatch.fnmatch(row.key, x) for x in patterns)]

    torch.set_num_threads(1)
    for row in [] if arguments.draw else chosen:
        run_row(row)
    if not arguments.draw and any(fnmatch.fnmatch("compare", x) for x in patterns):
        run_comparison()
    redraw()
    stored = {row: runs for row in chosen if (runs := stored_runs(row.key))}
    if missed := [row.key for row, runs in stored.items() if row.bar and not row.bar.is_met(runs)]:
        sys.exit(f"Below the bar: {', '.join(missed)}")


if __name__ == "__main__":
    main()
