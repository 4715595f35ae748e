"""Final scores, side by side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from rl_mind.stats._estimate import Statistic, bootstrap, warn_if_few
from rl_mind.stats._scores import Scores, failed_in, scores_of

from ._names import count_runs, label_rows, literal
from ._style import by_name, caption, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def final_scores(
    results: Mapping[str, Scores],
    *,
    metric: str | None = None,
    last: SupportsIndex = 1,
    statistic: Statistic = "mean",
    confidence: float = 0.95,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one row per name: a dot for each run, and the estimate with its bootstrap interval.

    Args:
        results: A sweep's results, or any mapping of names to runs or to one number per run.
        metric: The name of an extra metric, in place of the mean return.
        last: How many final evaluations of each run to average.
        statistic: `"mean"`, or `"iqm"` for the interquartile mean.
        confidence: The level of the intervals, between 0 and 1.
        ax: Where to draw. By default, on a new figure.
    """
    rows, counts = {}, {}
    for name, group in by_name(results).items():
        scores = scores_of(group, repr(name), metric=metric, last=last)
        rows[name] = scores, bootstrap(scores, statistic, confidence)
        counts[name] = count_runs(len(scores), failed_in(group))
        warn_if_few(len(scores), repr(name), stacklevel=3)

    grow, ax = ax is None, styled(ax)
    for row, (scores, (centre, low, high)) in enumerate(rows.values()):
        colour = f"C{row}"
        # Spread under the interval, so that equal scores stay apart.
        heights = row + np.linspace(0.1, 0.25, len(scores))
        ax.scatter(scores, heights, s=16, color=colour, alpha=0.55, linewidths=0)
        error = [[float(centre - low)], [float(high - centre)]]
        ax.errorbar(centre, row, xerr=error, fmt="D", color=colour, capsize=4, linewidth=2)
    ax.set_ylim(len(rows) - 0.4, -0.5)
    quantity = literal(f"final {metric or 'return'}")
    ax.set_xlabel(f"{quantity} ({caption(statistic, confidence)})", wrap=True)
    label_rows(ax, grow, counts)
    return ax
