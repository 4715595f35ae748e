"""Turns timings into a table, a picture and the results section of docs/speed.md."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from tests.benchmarks.rows import ACTOR, OLD, TENTH, Entry, Row

HEADER = "| Work | rl-mind | Against | Its time | Ratio |\n|---|--:|---|--:|--:|"


@dataclass(frozen=True)
class Result:
    """Seconds per unit of work, for rl-mind and for one rival."""

    row: Row
    rival: Entry
    ours: float
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours


def _duration(seconds):
    value, unit = (seconds * 1e3, "ms") if seconds >= 1e-3 else (seconds * 1e6, "µs")
    return f"{value:.3g} {unit}" if value < 999.5 else f"{value:.0f} {unit}"


def _times(ratio):
    """Rounded down, so that being slower never reads as 1.00×."""
    digits = 2 if ratio < 10 else 1 if ratio < 100 else 0
    return f"{int(ratio * 10**digits) / 10**digits:.{digits}f}×"


def table_lines(results):
    """Markdown lines for the results of one row."""
    for index, result in enumerate(results):
        row = result.row
        ours = ["", ""] if index else [row.title, f"{_duration(result.ours)} / {row.unit}"]
        cells = [*ours, result.rival.name, _duration(result.theirs), _times(result.ratio)]
        yield f"| {' | '.join(cells)} |"


def memory_line(ratio, capacity):
    return (
        f"A full `ReplayBuffer` of {capacity:,} rows grows the process by {ratio:.3f} times its "
        "tensors' bytes."
    )


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    processor = named[1] if named else platform.processor()
    return (
        f"{processor} ({platform.machine()}), {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}"
    )


def draw(results, path):
    """A bar per rival; returns whether there was any to draw."""
    from matplotlib.figure import Figure

    results = [one for one in results if one.rival.name not in (ACTOR, TENTH)]
    if not results:
        return False
    blue, orange = "#2a6fb0", "#e08a1e"
    figure = Figure(figsize=(10, 0.8 + 0.28 * len(results)), layout="constrained")
    ax = figure.subplots()
    labels, previous = [], None
    for y, result in enumerate(results):
        rival, colour = result.rival, blue if result.rival.name == OLD else orange
        labels.append("" if result.row is previous else result.row.title.replace("`", ""))
        if y and result.row is not previous:
            ax.axhline(y - 0.5, color="0.9", linewidth=0.8, zorder=0)
        previous = result.row
        ax.barh(y, result.ratio - 1, left=1, height=0.6, color=colour)
        ax.annotate(
            f"{_times(result.ratio)} {rival.name}",
            (max(result.ratio, 1), y),
            xytext=(5, 0),
            textcoords="offset points",
            va="center",
            fontsize=9,
        )
    ratios = [result.ratio for result in results]
    ax.axvline(1, color="0.5", linewidth=0.8)
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    ax.set_yticks(range(len(results)), labels)
    ax.set(xlim=(min(1, *ratios) * 0.95, max(ratios) * 5), ylim=(len(results) - 0.4, -0.6))
    ax.set_xlabel("How many times as fast rl-mind is (logarithmic)")
    ax.minorticks_off()
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
    return True


def publish(page, text, section="results"):
    """Replaces what stands between a section's two comments in a page."""
    begin, end = f"<!-- {section} -->", f"<!-- end of {section} -->"
    head, rest = page.read_text(encoding="utf-8").split(begin)
    _, tail = rest.split(end)
    page.write_text(f"{head}{begin}\n\n{text}\n\n{end}{tail}", encoding="utf-8")
