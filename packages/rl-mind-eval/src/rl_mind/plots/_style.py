"""What the figures share."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rl_mind._extras import require
from rl_mind.stats._estimate import Statistic

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
