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
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from result_rows import DATA, ROWS, SECTIONS, SHOWN, Row, Runs, median, stored_runs

from rl_mind import checkpoint, plots, stats
from rl_mind._shared_core import atomic_write
from rl_mind.evaluation import EvalResult
from rl_mind.examples import compare
from rl_mind.experiment import RunConfig, RunResult, load_results, parse_flags, play

DOCS = Path(__file__).parents[1]


def example_of(command: str) -> Any:
    return importlib.import_module(f"rl_mind.examples.{command.split()[0]}")


def train(command: str, seed: int, folder: Path) -> tuple[RunConfig, RunResult]:
    """As `rl-mind train` would."""
    example = example_of(command)
    args = [*command.split()[1:], "--seed", str(seed), "--out", str(folder), "--quiet"]
    config = parse_flags(example.Config, args=args)
    return config, example.train(config)


def late_training_return(result: RunResult) -> dict[str, float]:
    """The mean of what the run logged of its training episodes, in its last twentieth."""
    curve = checkpoint.read(result.folder / "checkpoint", "progress")["training_returns"]
    late = [mean for step, mean in curve if step > 0.95 * result.summary["steps"]]
    return {"training_return": round(sum(late) / len(late), 3)} if late else {}


def run_row(row: Row) -> None:
    """Train each seed, and store the row."""
    runs = []
    for seed in range(row.seeds):
        with tempfile.TemporaryDirectory() as folder:
            if row.expert:
                os.environ["MINARI_DATASETS_PATH"] = folder
                _, expert = train(row.expert, seed, Path(folder, "expert"))
                play(expert.folder, episodes=10, minari=SHOWN)
            began = time.process_time()
            config, result = train(row.command, seed, Path(folder, "run"))
            cpu_seconds = round(time.process_time() - began, 1)
            run = {"seed": seed, **result.summary, "cpu_seconds": cpu_seconds}
            run |= late_training_return(result)
        print(row.key, json.dumps(run), flush=True)
        runs.append(
            {**run, "curve": [[x.step, round(x.mean, 3)] for x in result.evaluator.history]}
        )
    settings = {key: value for key, value in config.settings().items() if key != "seed"}
    lines = ",\n".join(json.dumps(run, separators=(",", ":")) for run in runs)
    with atomic_write(DATA / f"{row.key}.json") as file:
        file.write(f'{{"settings": {json.dumps(settings)},\n"runs": [\n{lines}\n]}}\n'.encode())


def table(section: str, rows: dict[Row, Runs]) -> str:
    fields = SECTIONS[section]
    titles = [f"{title}: median (each seed)" for title, _ in fields.values()]
    published = ["Published (steps)"] if any(row.published for row in rows) else []
    lines = [["Task", "`rl-mind train`", "Steps", *titles, *published, "CPU seconds"]]
    lines.append(["---", "---", "--:", *["---"] * len(titles + published), "--:"])
    for row, runs in rows.items():
        scores = [
            f"**{median(runs, field):{form}}** ({', '.join(f'{x[field]:{form}}' for x in runs)})"
            if field in runs[0]
            else ""
            for field, (_, form) in fields.items()
        ]
        scores += [row.published] * len(published)
        steps, seconds = f"{median(runs, 'steps'):,.0f}", f"{median(runs, 'cpu_seconds'):.0f}"
        lines.append([row.task, f"`{row.command}`", steps, *scores, seconds])
    if all(row.task in row.command for row in rows):  # The page is narrow.
        lines = [cells[1:] for cells in lines]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def picture(rows: dict[Row, Runs]) -> Figure:
    """A panel of learning curves for each task."""
    panels: dict[str, dict[str, Any]] = {}
    units = {row.task: example_of(row.command).Config.steps_label for row in rows}
    for row, runs in rows.items():
        panels.setdefault(row.task, {})[row.label or row.command.split()[0]] = [
            [EvalResult(step, torch.tensor([mean]), False) for step, mean in run["curve"]]
            for run in runs
        ]
    height = math.ceil(len(panels) / 2)
    figure = Figure(figsize=(11, 3.1 * height), layout="constrained")
    for place, (task, curves) in enumerate(panels.items(), 1):
        with warnings.catch_warnings(action="ignore", category=stats.FewSeedsWarning):
            axes = plots.learning_curves(curves, ax=figure.add_subplot(height, 2, place))
        axes.set(title=task, xlabel=units[task])
        lengths = [runs[0][-1].step for runs in curves.values()]
        if max(lengths) > 5 * min(lengths):  # Or the quick learners would be a vertical line.
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        if len(curves) > 4:  # It would hide some of them.
            axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        else:
            axes.legend(fontsize="small", loc="lower right")
    return figure


def redraw() -> None:
    """Make each section's table and picture from the stored runs."""
    for section in SECTIONS:
        rows = {x: runs for x in ROWS if x.section == section and (runs := stored_runs(x.key))}
        if not rows:
            continue
        with atomic_write(DOCS / "images" / f"results-{section}.png") as file:
            picture(rows).savefig(file, format="png", dpi=100)
        fill_in(section, table(section, rows))


def fill_in(section: str, text: str) -> None:
    """Replace what stands between a section's two comments in the page."""
    start, end = f"<!-- table: {section} -->", "<!-- end of table -->"
    page = (DOCS / "results.md").read_text("utf-8")
    block = f"{start}\n\n{text}\n{end}"
    page, found = re.subn(f"{start}.*?{end}", lambda _: block, page, flags=re.DOTALL)
    if not found:
        sys.exit(f"results.md has no place for {section}. Add the lines {start} and {end}")
    with atomic_write(DOCS / "results.md") as file:
        file.write(page.encode())


def run_comparison() -> None:
    """Run compare.py afresh, and put its picture and its two tests in the page."""
    with tempfile.TemporaryDirectory() as folder:
        compare.compare(compare.Config(out=Path(folder), jobs=1))
        shutil.copy(Path(folder, "curves.png"), DOCS / "images" / "results-compare.png")
        runs = load_results(folder)
    lines = ["| Final | TD3 | DDPG | TD3 - DDPG | Welch's p |", "|---|---|---|---|--:|"]
    for title, metric in (("return", None), ("bias", "bias")):
        found = stats.compare(
            *(stats.final_scores(runs[x], metric=metric) for x in ("TD3", "DDPG"))
        )
        lines.append(
            f"| {title} | {found.a} | {found.b} | {found.difference} | {found.welch_p:.2g} |"
        )
    fill_in("compare", "\n".join(lines) + "\n")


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
    if failed := [x.key for x, runs in stored.items() if x.has_learnt and not x.has_learnt(runs)]:
        sys.exit(f"These did not learn their task: {', '.join(failed)}")


if __name__ == "__main__":
    main()
