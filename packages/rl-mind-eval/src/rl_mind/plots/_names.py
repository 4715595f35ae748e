"""Showing the names of configs as they were written, clear of the data and inside the figure.

A figure that was made for the plot grows to hold the names. The caller's keeps its size, so there
the names get smaller and the axes give up some of their width.
"""

import itertools
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from rl_mind._common import require
from rl_mind.stats._scores import name_failed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FORMULA = re.compile(r"\$(?! )[^$]*[\\^_][^$]*(?<! )\$(?!\d)")
# Each is a share of the font's size and a length of line, from the most legible to the least.
_LAYOUTS = list(itertools.product((1, 0.85, 0.7, 0.6), (90, 45, 30)))
_USUAL_SHARE, _MOST_SHARE = 0.6, 0.8  # What the names may take of the width of the caller's axes.


def literal(name: str) -> str:
    r"""Keep Matplotlib from misreading a name. A formula such as `$\gamma$` remains one."""
    if not _is_formula(name):
        name = name.replace("$", r"\$")
    return f" {name}" if name.startswith("_") else name  # A legend skips what starts with `_`.


def count_runs(count: int, failed: tuple[int, ...]) -> str:
    """Say how many runs a curve or a row stands on, and which seeds it lacks."""
    return "; ".join(filter(None, [f"{count} run{'s' * (count > 1)}", name_failed(failed)]))


def add_legend(ax: "Axes", grow: bool, **options: Any) -> None:
    """Put a small legend inside the axes, and a large one on their right."""
    handles, labels = ax.get_legend_handles_labels()
    if not handles:
        return
    _make_room(ax)
    legend = ax.legend(handles, labels, **options)
    box = legend.get_window_extent()
    width, height = box.width / ax.bbox.width, box.height / ax.bbox.height
    if len(labels) <= 6 and width < 0.8 and width * height < 0.2:
        return
    points = legend.get_texts()[0].get_fontproperties().get_size_in_points()
    options |= {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    options |= {"labelspacing": 0.3, "handlelength": 2.5, "borderpad": 0}

    def write(scale: float, length: int) -> tuple[float, float]:
        texts = [_wrapped(label, length) for label in labels]
        options.update(fontsize=scale * points, title_fontsize=scale * points)
        box = ax.legend(handles, texts, **options).get_window_extent()
        return box.x1 - ax.bbox.x1, ax.bbox.y1 - box.y0

    _make_room(ax, right=_fit(ax, grow, write))


def label_rows(ax: "Axes", grow: bool, runs: Mapping[str, str]) -> None:
    """Write each name and its number of runs on the y axis."""
    _make_room(ax)
    ax.set_yticks(range(len(runs)))
    points = ax.yaxis.get_major_ticks()[0].label1.get_fontproperties().get_size_in_points()
    form = "{}\n{}" if len(runs) <= 6 else "{} ({})"
    labels = [form.format(literal(name), count) for name, count in runs.items()]

    def write(scale: float, length: int) -> tuple[float, float]:
        ax.set_yticks(range(len(runs)), [_wrapped(label, length) for label in labels])
        ax.tick_params(axis="y", labelsize=scale * points)
        boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
        if not boxes:  # The axes share them with a neighbour.
            return 0, 0
        margin = 0.6 * ax.figure.dpi  # Axes come with room for a short label.
        width = max(0, *(box.width - margin for box in boxes))
        return width, 1.15 * len(runs) * max(box.height for box in boxes)

    _make_room(ax, left=_fit(ax, grow, write))


def _fit(ax: "Axes", grow: bool, write: Callable[[float, int], tuple[float, float]]) -> float:
    """Choose a layout for the names, and return the share of the axes' width that they need.

    `write` applies a layout, and returns the names' width and height in pixels.
    """
    if grow:
        width, height = write(*_LAYOUTS[0])
        figure = ax.figure.figure
        wider, taller = width / figure.dpi, max(0, height - ax.bbox.height) / figure.dpi
        figure.set_size_inches(figure.get_figwidth() + wider, figure.get_figheight() + taller)
        return 0
    excess = {}
    for layout in _LAYOUTS:
        width, height = write(*layout)
        excess[layout] = max(width / ax.bbox.width / _USUAL_SHARE, height / ax.bbox.height)
        if excess[layout] <= 1:
            return width / ax.bbox.width
    width, height = write(*min(excess, key=excess.__getitem__))
    if width > _MOST_SHARE * ax.bbox.width or height > 1.1 * ax.bbox.height:
        warnings.warn(
            "The names do not fit beside these axes, even in small print. Make the figure larger "
            "or the names shorter, or leave out ax to get a figure that fits them.",
            stacklevel=4,
        )
    return min(width / ax.bbox.width, _MOST_SHARE)


def _make_room(ax: "Axes", left: float = 0, right: float = 0) -> None:
    """Leave shares of the axes' cell empty, in place of those that an earlier call left."""
    if ax.figure.figure.get_constrained_layout() or ax.get_subplotspec() is None:
        return  # The layout makes room by itself, or the caller chose the exact place.
    if left or right:
        # Split the cell as a colour bar does: `tight_layout` would undo a `set_position`.
        cell = vars(ax).setdefault("_cell_with_names", ax.get_subplotspec())
        shares = [left, 1 - left - right, right]
        ax.set_subplotspec(cell.subgridspec(1, 3, width_ratios=shares, wspace=0)[1])
    elif cell := vars(ax).pop("_cell_with_names", None):
        ax.set_subplotspec(cell)


def _wrapped(label: str, length: int) -> str:
    if "$" in label:  # A break could fall inside a formula, or after an escape.
        return label
    # Keep what is in short brackets, such as "(64, 64)", on one line.
    lines = re.sub(r" (?=[^()]{1,12}\))", "\0", label).split("\n")
    filled = (textwrap.fill(line, length, break_on_hyphens=False) for line in lines)
    return "\n".join(filled).replace("\0", " ")


def _is_formula(name: str) -> bool:
    if not _FORMULA.search(name):
        return False
    try:
        require("matplotlib.mathtext", "Plotting").MathTextParser("path").parse(name)
    except ValueError:
        return False
    return True
