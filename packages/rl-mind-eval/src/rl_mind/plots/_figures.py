"""The three figures: learning curves, final scores and a critic's bias."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from rl_mind._common import require
from rl_mind.stats import _scores
from rl_mind.stats._estimate import Statistic, bootstrap, warn_if_few
from rl_mind.stats._scores import Curves, Floats, RunLike, Scores

from ._names import add_legend, count_runs, label_rows, literal
from ._style import by_name, caption, set_apart, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from rl_mind.evaluation import CriticBias


def learning_curves(
    results: "Mapping[str, Curves | RunLike] | Curves | RunLike",
    *,
    steps: "ArrayLike | None" = None,
    metric: str | None = None,
    statistic: Statistic = "mean",
    confidence: float = 0.95,
    show_runs: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one curve per name, with a band for the bootstrap interval over its runs.

    Runs evaluated at different steps are interpolated linearly, over the steps that all of them
    span: nothing is extrapolated, and every point rests on every run. One run gets no band.

    Args:
        results: A sweep's results, or any mapping of names to runs; a list of runs; or one run.
            A run is a `Run`, an `Evaluator` or its history. An array is `[runs, steps]`.
        steps: `[steps]`, where an array's columns lie on the x axis. By default, from 1 up.
        metric: The name of an extra metric, in place of the mean return.
        statistic: `"mean"`, or `"iqm"` for the interquartile mean.
        confidence: The level of the bands, between 0 and 1.
        show_runs: Also draw each run, as a thin line.
        ax: Where to draw. By default, on a new figure.
    """
    groups, are_arrays = [], False
    for name, runs in by_name(results).items():
        label = repr(name) if name else "results"
        is_one = _scores.is_run(runs) or _scores.is_series(runs)
        each = [runs] if is_one else _scores.each_run(runs)
        curves = [_scores.curve_of(x, metric, f"run {n} of {label}") for n, x in enumerate(each)]
        are_arrays |= any(map(_scores.is_series, each[:1]))
        if steps is not None:
            curves = [_placed(values, steps, label) for _, values in curves]
        common, values = align(curves, label)
        if len(curves) > 1:
            _scores.checked_finite(values, label)
            warn_if_few(len(curves), label, stacklevel=3)
        estimate = bootstrap(values, statistic, confidence)
        groups.append((name, _scores.failed_in(runs), curves, common, estimate))

    grow, ax = ax is None, styled(ax)
    shade = min(0.2, 1 / len(groups))  # Many bands would bury the curves.
    for name, failed, curves, common, (centre, low, high) in groups:
        count = count_runs(len(curves), failed) if len(curves) > 1 or failed else ""
        label = literal(f"{name} ({count})" if name and count else name or count)
        (line,) = ax.plot(common, centre, label=label, marker="o" if len(common) == 1 else "")
        line.set_markevery(1 + len(common) // 10)
        set_apart(line, ax)
        colour, dashes = line.get_color(), line.get_linestyle()
        if len(curves) > 1:
            ax.fill_between(common, low, high, color=colour, alpha=shade, linewidth=0)
            for curve in curves if show_runs else ():
                ax.plot(*curve, color=colour, ls=dashes, alpha=0.35, linewidth=0.6, zorder=1.5)
    ax.set(xlabel="step" if are_arrays else "environment steps", ylabel=literal(metric or "return"))
    ax.xaxis.set_major_formatter(require("matplotlib.ticker", "Plotting").EngFormatter(sep=""))
    title = caption(statistic, confidence) if ax.collections else None
    add_legend(ax, grow, title=title, title_fontsize="small", alignment="left")
    return ax


def _placed(values: Floats, steps: "ArrayLike", label: str) -> tuple[Floats, Floats]:
    if (places := np.asarray(steps, dtype=np.float64)).shape != values.shape:
        raise ValueError(
            f"steps has the shape {places.shape}, but each run of {label} has {len(values)} "
            "values. Give a step for each column of an array [runs, steps]."
        )
    return places, values


def align(curves: list[tuple[Floats, Floats]], label: str) -> tuple[Floats, Floats]:
    """Return common steps, `[points]`, and each run's values there, `[runs, points]`."""
    if not curves:
        raise ValueError(f"{label} has no run. If it comes from a sweep, see the `failures`.")
    for index, (steps, _) in enumerate(curves):
        if (np.diff(steps) <= 0).any():
            raise ValueError(
                f"The steps of run {index} of {label} must increase. Use one evaluator per run."
            )
    if len(curves) == 1:
        return curves[0][0], curves[0][1][None]
    start = max(steps[0] for steps, _ in curves)
    ends = [steps[-1] for steps, _ in curves]
    if start > min(ends):
        raise ValueError(
            f"The runs of {label} span no common step: one ends at {min(ends):.0f} and one starts "
            f"at {start:.0f}. Evaluate more often."
        )
    if min(ends) < 0.8 * max(ends):
        warnings.warn(
            f"The curve of {label} stops at step {min(ends):.0f}, with its shortest run; the "
            f"longest reaches {max(ends):.0f}. Pass show_runs=True to see each in full.",
            stacklevel=3,
        )
    common = np.unique(np.concatenate([steps for steps, _ in curves]))
    common = common[(common >= start) & (common <= min(ends))]
    # Each point costs a bootstrap, and many runs can bring many more steps than a figure shows.
    points = max(300, *(len(steps) for steps, _ in curves))
    if len(common) > points:
        common = np.linspace(start, min(ends), points)
    return common, np.stack([np.interp(common, *curve) for curve in curves])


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
        scores = _scores.scores_of(group, repr(name), metric=metric, last=last)
        rows[name] = scores, bootstrap(scores, statistic, confidence)
        counts[name] = count_runs(len(scores), _scores.failed_in(group))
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


def critic_bias(
    biases: "CriticBias | Mapping[str, CriticBias]", *, ax: "Axes | None" = None
) -> "Axes":
    """Draw a dot per step, Q-value against Monte Carlo return: above the diagonal is too hopeful.

    To follow the bias through training and over seeds, record it as a metric of the evaluator and
    use `learning_curves(results, metric=...)`.

    Args:
        biases: What `rl_mind.evaluation.critic_bias` returned, or a mapping of names to that.
        ax: Where to draw. By default, on a new figure.
    """
    named = by_name(biases)
    for bias in named.values():
        if not hasattr(bias, "q_values"):
            raise TypeError(
                f"biases must hold results of evaluation.critic_bias, got a {type(bias).__name__}. "
                "For a sweep's results, use learning_curves(results, metric=...)."
            )
    grow, ax = ax is None, styled(ax)
    for name, bias in named.items():
        label = literal(f"{name}{': ' if name else ''}mean bias {bias.mean:+.3g}")
        returns, q_values = bias.returns.numpy(), bias.q_values.numpy()
        (dots,) = ax.plot(returns, q_values, "o", ms=3, mew=0, alpha=0.5, rasterized=True)
        dots.set_label(label)
        set_apart(dots, ax)
    middle = float(returns.mean())
    ax.axline((middle, middle), slope=1, color="0.3", linestyle="--", linewidth=1, label="no bias")
    ax.set(xlabel="Monte Carlo return", ylabel="Q-value")
    add_legend(ax, grow, markerscale=2)
    return ax
