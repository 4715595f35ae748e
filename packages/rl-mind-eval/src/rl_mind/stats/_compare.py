"""Tests between two methods, and the correction for making several."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar, overload

import numpy as np

from rl_mind._common import require

from ._estimate import ENOUGH_RUNS, Estimate, PartialEstimate, estimate_of, warn_if_few
from ._scores import Scores, failed_in, scores_of

KeyT = TypeVar("KeyT")


@dataclass(frozen=True)
class Comparison:
    """How method `a` stands against method `b`. Print it for a summary.

    Attributes:
        a: The mean of the first method's runs, with its bootstrap interval.
        b: The same for the second.
        difference: The mean of `a` less that of `b`, with Welch's interval.
        welch_p: The two-sided p-value of Welch's test for equal means.
        mann_whitney_p: The two-sided p-value of the Mann-Whitney U test, on ranks.
        probability_of_improvement: The chance that a run of `a` scores above a run of `b`, a tie
            counting for half.
        names: What the summary calls the two methods.
        quantity: What it calls the numbers, if they are not scores.
    """

    a: Estimate
    b: Estimate
    difference: Estimate
    welch_p: float
    mann_whitney_p: float
    probability_of_improvement: float
    names: tuple[str, str] = ("a", "b")
    quantity: str | None = None

    def __str__(self) -> str:
        a, b = self.names
        level = 1 - self.difference.confidence
        if min(self.a.runs, self.b.runs) < ENOUGH_RUNS:
            verdict = f"Too few runs to conclude: train at least {ENOUGH_RUNS} seeds of each."
        elif self.welch_p < level:
            higher = a if self.difference.value > 0 else b
            claim = f"has the higher {self.quantity}" if self.quantity else "scores higher"
            verdict = f"{higher} {claim}, by Welch's test at the {level * 100:.3g}% level."
        else:
            verdict = (
                f"These runs show no difference by Welch's test at the {level * 100:.3g}% level."
            )
        if isinstance(self.a, PartialEstimate) or isinstance(self.b, PartialEstimate):
            verdict += " That leaves out the failed seeds, which flatters a method that has some."
        return (
            f"{a}: {self.a}, {self.a.runs} runs\n"
            f"{b}: {self.b}, {self.b.runs} runs\n"
            f"{a} - {b}: {self.difference}\n"
            f"Welch p = {self.welch_p:.3g}, Mann-Whitney p = {self.mann_whitney_p:.3g}, "
            f"P({a} > {b}) = {self.probability_of_improvement:.2f}\n{verdict}"
        )


def compare(
    a: Scores,
    b: Scores,
    *,
    confidence: float = 0.95,
    names: tuple[str, str] = ("a", "b"),
    quantity: str | None = None,
) -> Comparison:
    """Compare two methods, each given by independent runs.

    Args:
        a: One number per run, or the runs themselves, which count for their last evaluation.
        b: The same for the other method. The numbers of runs may differ.
        confidence: The level of the intervals, between 0 and 1.
        names: What the printed summary calls the two methods.
        quantity: What it calls numbers of which more is not better, such as `"bias"`.
    """
    stats = require("scipy.stats", "Comparing runs")
    first, second = scores_of(a, "a"), scores_of(b, "b")
    for name, values in zip(names, (first, second), strict=True):
        if len(values) < 2:
            raise ValueError(f"{name} has one run, and a test needs at least 2. Train more seeds.")
        warn_if_few(len(values), name, stacklevel=3)

    mean_a = estimate_of(first, "mean", confidence, failed_in(a))
    mean_b = estimate_of(second, "mean", confidence, failed_in(b))
    gap = float(first.mean() - second.mean())
    if np.ptp(first) == np.ptp(second) == 0:
        # Every run hit the same ceiling, say. Welch's statistic would be 0/0.
        gap = float(first[0] - second[0])
        welch_p, low, high = float(gap == 0), gap, gap
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Precision loss")  # One constant sample is fine.
            welch = stats.ttest_ind(first, second, equal_var=False)
        welch_p, (low, high) = welch.pvalue, welch.confidence_interval(confidence)
    ranks = stats.mannwhitneyu(first, second)
    all_tied = np.ptp(np.concatenate([first, second])) == 0
    return Comparison(
        a=mean_a,
        b=mean_b,
        difference=Estimate(gap, float(low), float(high), confidence, len(first) + len(second)),
        welch_p=float(welch_p),
        mann_whitney_p=1.0 if all_tied else float(ranks.pvalue),
        probability_of_improvement=float(ranks.statistic) / (len(first) * len(second)),
        names=names,
        quantity=quantity,
    )


@overload
def holm(p_values: Mapping[KeyT, float]) -> dict[KeyT, float]: ...  # type: ignore[overload-overlap]
@overload
def holm(p_values: Iterable[float]) -> list[float]: ...
def holm(p_values: Mapping[KeyT, float] | Iterable[float]) -> dict[KeyT, float] | list[float]:
    """Adjust the p-values of several tests by Holm's method, keeping their order or keys.

    Rejecting where the adjusted value is below 0.05 keeps the chance of any false rejection below
    0.05, however the tests depend on each other.
    """
    if isinstance(p_values, Mapping):
        return dict(zip(p_values, holm(list(p_values.values())), strict=True))
    values = np.array(list(p_values), dtype=np.float64)
    if values.ndim != 1 or not ((values >= 0) & (values <= 1)).all():
        raise ValueError(f"p_values must be numbers from 0 to 1, got {values.tolist()}.")
    order = np.argsort(values)
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(values), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]
