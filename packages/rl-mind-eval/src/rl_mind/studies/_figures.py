"""The pictures of a report. A program has one colour in all of them."""

import io
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from rl_mind._common import require
from rl_mind.plots._figures import align
from rl_mind.plots._names import literal
from rl_mind.stats._estimate import bootstrap
from rl_mind.stats._scores import curve_of

from ._finding import Group
from ._naming import listed, programs_of
from ._table import Table, metrics_of

MOST_PANELS = 24


def panels_of(table: Table) -> list[list[Group]]:
    """The groups of each setting, best setting first. One that lacks a field is in all that fit."""
    settings = dict.fromkeys(frozenset(group.varied.items()) for group in table.groups)
    panels = [each for each in settings if not any(each < other for other in settings)]
    return [[x for x in table.groups if x.varied.items() <= each] for each in panels]


def curves(tables: Sequence[Table], metric: str | None = None) -> bytes:
    """A PNG with a panel for each setting, or for the best `MOST_PANELS`."""
    share = max(1, MOST_PANELS // len(tables))
    panels = [(x, y) for x in tables for y in sorted(panels_of(x)[:share], key=_order)]
    figure, axes = _grid(len(panels), [group for x in tables for group in x.groups])
    first: dict[str, Any] = {}
    for ax, (table, groups) in zip(axes, panels, strict=True):
        for group in (x for x in groups if metric is None or metric in metrics_of(x)):
            each = [curve_of(run, metric, group.name) for run in group.runs.values()]
            if max(steps[0] for steps, _ in each) > min(steps[-1] for steps, _ in each):
                end = np.mean([steps[-1:] for steps, _ in each], 0)  # Each has only just begun.
                each = [(end, values[-1:]) for _, values in each]
            steps, values = align(each, group.name)
            centre, low, high = bootstrap(values, "mean", 0.95)
            style = _style(group)
            ax.plot(steps, centre, **style, marker="o" if len(steps) == 1 else "")
            width = 6 * (len(steps) == 1)  # A band over one step is only its outline.
            ax.fill_between(steps, low, high, color=style["color"], alpha=0.18, linewidth=width)
        setting = listed(max((group.varied for group in groups), key=len))
        _title(ax, table.task if len(tables) > 1 or not setting else "", setting)
        ax.set(xlabel="steps", ylabel=literal(metric or "evaluation return"))
        ax.xaxis.set_major_formatter(require("matplotlib.ticker", "A report").EngFormatter(sep=""))
        if first.setdefault(table.task, ax) is not ax:
            ax.sharey(first[table.task])
            first[table.task].autoscale(axis="y")
    return _png(figure)


def scores(table: Table) -> bytes:
    """A PNG of the score against each varied setting, with the others at their best."""
    fields = list(dict.fromkeys(name for group in table.groups for name in group.varied))[:8]
    figure, axes = _grid(max(len(fields), 1), table.groups)
    programs = programs_of(table.groups)
    for ax, name in zip(axes, fields or [""], strict=True):
        having = sorted((x for x in table.groups if name in x.varied), key=lambda x: _key(x, name))
        ticks = list(dict.fromkeys(x.varied[name] for x in having)) if name else programs
        for place, program in enumerate(programs):
            own = [group for group in table.groups if group.program == program]
            style = _style(own[0])
            if name and not any(name in group.varied for group in own):
                row = table.rows[own[0].name]
                ax.axhline(row.mean, **style)
                ax.axhspan(row.low, row.high, color=style["color"], alpha=0.15, linewidth=0)
                continue
            own = [group for group in own if not name or name in group.varied]
            best = {ticks.index(x.varied.get(name, program)): x.name for x in reversed(own)}
            shift = 0.3 * ((place + 0.5) / len(programs) - 0.5) if name else 0
            x, rows = np.array(sorted(best)) + shift, [table.rows[best[i]] for i in sorted(best)]
            errors = [[row.mean - row.low for row in rows], [row.high - row.mean for row in rows]]
            ax.errorbar(x, [row.mean for row in rows], errors, marker="D", capsize=3, **style)
            dots = [
                (at, y) for at, row in zip(x, rows, strict=True) for y in table.scores[row.name]
            ]
            ax.scatter(*np.transpose(dots), s=12, color=style["color"], alpha=0.4, linewidths=0)
        shown = range(0, len(ticks), 1 + len(ticks) // 13)
        is_crowded = sum(len(ticks[i]) + 2 for i in shown) > 40
        slant = {"rotation": 30, "ha": "right"} if is_crowded else {}
        ax.set_xticks(shown, [literal(textwrap.shorten(ticks[i], 40)) for i in shown], **slant)
        ax.set(xlabel=literal(name), ylabel=table.measure, xlim=(-0.5, len(ticks) - 0.5))
    return _png(figure)


def _grid(count: int, groups: list[Group]) -> tuple[Any, list[Any]]:
    columns = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = math.ceil(count / columns)
    size = max(3.7 * columns, 6), 0.5 + (2.9 if count > 1 else 3.5) * rows
    figure = require("matplotlib.figure", "A report").Figure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
    line = require("matplotlib.lines", "A report").Line2D
    styles = {x.program: _style(x) for x in sorted(groups, key=lambda group: group.colour)}
    handles, labels = [line([], [], **style) for style in styles.values()], map(literal, styles)
    figure.legend(handles, [*labels], loc="outside upper center", ncols=2 * columns, frameon=False)
    return figure, axes


def _style(group: Group) -> dict[str, Any]:
    turn, place = divmod(group.colour, 10)
    return {"color": f"C{place}", "linestyle": ("-", "--", ":", "-.")[turn % 4]}


def _title(ax: Any, *lines: str) -> None:
    text = "\n".join(textwrap.fill(line, 42, max_lines=3) for line in lines if line)
    ax.set_title(literal(text), fontsize="medium")


def _order(groups: list[Group]) -> list[tuple[bool, Any]]:
    widest = max(groups, key=lambda group: len(group.varied))
    return [_key(widest, name) for name in widest.varied]


def _key(group: Group, name: str) -> tuple[bool, Any]:
    """Numbers and lists of numbers sort by size, and the rest as text."""
    value = group.settings[name]
    parts = value if isinstance(value, list) else [value]
    is_text = not all(isinstance(part, int | float) for part in parts)
    return is_text, str(value) if is_text else parts


def _png(figure: Any) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=120)
    return picture.getvalue()
