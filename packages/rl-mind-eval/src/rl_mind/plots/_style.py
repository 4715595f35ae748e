"""What the figures share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rl_mind._common import require
from rl_mind.stats._estimate import Statistic

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# What tells two names apart once the colours have run out.
_MARKERS = "o^sXvP*D"
_DASHES = ("-", "--", ":", "-.")


def styled(ax: "Axes | None") -> "Axes":
    """Return `ax` as the caller styled it, or the axes of a new figure."""
    if ax is not None:
        return ax
    pyplot = require("matplotlib.pyplot", "Plotting")
    new: Axes = pyplot.subplots(figsize=(6.4, 4), layout="constrained")[1]
    new.spines[["top", "right"]].set_visible(False)
    new.grid(alpha=0.25)
    new.set_axisbelow(True)
    return new


def set_apart(line: "Line2D", ax: "Axes") -> None:
    """Give `line` other dashes, and then markers, if a named line of `ax` looks the same."""
    others = [x for x in ax.lines if x is not line and not str(x.get_label()).startswith("_")]
    taken = [_look(other) for other in others]
    styles = [{"marker": x, "linestyle": y} for x in ["", *_MARKERS] for y in _DASHES]
    if line.get_marker():  # Dots show no dashes.
        styles = [{"marker": x} for x in _MARKERS]
    for style in styles:
        if _look(line) not in taken:
            return
        line.set(**style)


def _look(line: "Line2D") -> tuple[object, ...]:
    colour = require("matplotlib.colors", "Plotting").to_hex(line.get_color())
    return colour, line.get_linestyle(), line.get_marker()


def by_name(results: object) -> dict[str, Any]:
    """Return the named groups of `results`; what is not a mapping is one group with no name."""
    if not isinstance(results, Mapping):
        return {"": results}
    if not results:
        raise ValueError("results is empty: there is nothing to plot.")
    return {str(name): group for name, group in results.items()}


def caption(statistic: Statistic, confidence: float) -> str:
    """Say what a line or a marker, and its interval, stand for."""
    return f"{'IQM' if statistic == 'iqm' else 'mean'} and {confidence * 100:g}% CI over runs"
