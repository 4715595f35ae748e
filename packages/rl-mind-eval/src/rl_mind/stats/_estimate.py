"""The mean and the interquartile mean, with bootstrap intervals over runs."""

import math
import warnings
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from rl_mind._common import require

from ._scores import Floats, Scores, failed_in, name_failed, scores_of

Statistic: TypeAlias = Literal["mean", "iqm"]

ENOUGH_RUNS = 5
_RESAMPLES = 9_999
_MANY_RUNS = 100  # From here on a formula agrees with resampling, which is slow for whole curves.


class FewSeedsWarning(UserWarning):
    """There are too few runs for an interval or a test to be trusted."""


@dataclass(frozen=True)
class Estimate:
    """A value, and the interval from `low` to `high` that `runs` runs give at `confidence`."""

    value: float
    low: float
    high: float
    confidence: float
    runs: int

    def __str__(self) -> str:
        if math.isnan(self.low):
            return f"{self.value:.4g} (no interval)"
        return f"{self.value:.4g} ({self.confidence * 100:g}% CI {self.low:.4g} to {self.high:.4g})"


@dataclass(frozen=True)
class PartialEstimate(Estimate):
    """An estimate from the runs that did not fail, which may flatter the method."""

    failed: tuple[int, ...]

    def __str__(self) -> str:
        return f"{super().__str__()}, but {name_failed(self.failed)}"


def mean(scores: Scores, *, confidence: float = 0.95) -> Estimate:
    """Return the mean over runs, with a bootstrap interval (NaN for a single run).

    The same scores always give the same interval, and no global generator is used.

    Args:
        scores: One number per run, or the runs themselves, which count for their last evaluation.
        confidence: The interval's level, between 0 and 1.
    """
    return _estimate(scores, "mean", confidence)


def iqm(scores: Scores, *, confidence: float = 0.95) -> Estimate:
    """Like `mean`, without the lowest and highest quarter of the runs (rounded down)."""
    return _estimate(scores, "iqm", confidence)


def _estimate(scores: Scores, statistic: Statistic, confidence: float) -> Estimate:
    values = scores_of(scores, "scores")
    estimate = estimate_of(values, statistic, confidence, failed_in(scores))
    warn_if_few(len(values), "scores", stacklevel=4)
    return estimate


def estimate_of(
    values: Floats, statistic: Statistic, confidence: float, failed: tuple[int, ...]
) -> Estimate:
    """Return the estimate from `values`, `[runs]`, which names the `failed` seeds if any."""
    value, low, high = map(float, bootstrap(values, statistic, confidence))
    fields = value, low, high, confidence, len(values)
    return PartialEstimate(*fields, failed) if failed else Estimate(*fields)


def bootstrap(
    values: Floats, statistic: Statistic, confidence: float
) -> tuple[Floats, Floats, Floats]:
    """Return the statistic of `values`, `[runs, ...]`, and its interval's ends, each `[...]`.

    The plain percentile interval is too narrow for few runs. This is the expanded one: its
    level is raised until, for normal data, it is as wide as Student's.
    """
    check_interval(statistic, confidence)
    runs = len(values)
    if runs == 1:  # Every training run plots one, and SciPy takes over half a second to import.
        value = np.asarray(values.mean(0))
        return value, value * np.nan, value * np.nan
    stats = require("scipy.stats", "Computing statistics")

    def reduce(sample: Floats, axis: int) -> Floats:
        result = sample.mean(axis) if statistic == "mean" else stats.trim_mean(sample, 0.25, axis)
        return np.asarray(result)

    values = np.sort(values, axis=0)  # So that the order of the runs does not matter.
    value = reduce(values, 0)
    if runs >= _MANY_RUNS and values.ndim > 1:  # Yuen's interval, which for a mean is Student's.
        cut = runs // 4 if statistic == "iqm" else 0
        error = values.clip(values[cut], values[-1 - cut]).std(0, ddof=1) / (runs - 2 * cut)
        half = math.sqrt(runs) * error * stats.t.ppf((1 + confidence) / 2, runs - 2 * cut - 1)
        return value, value - half, value + half
    reach = math.sqrt(runs / (runs - 1)) * stats.t.ppf((1 + confidence) / 2, runs - 1)
    low, high = stats.bootstrap(
        (values,),
        reduce,
        n_resamples=_RESAMPLES,
        batch=max(1, 2**22 // values.size),
        confidence_level=min(1 - 2 * stats.norm.sf(reach), 1 - 1e-9),
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return value, np.minimum(low, value), np.maximum(high, value)


def check_interval(statistic: Statistic, confidence: float) -> None:
    if statistic not in ("mean", "iqm"):
        raise ValueError(f"statistic must be 'mean' or 'iqm', got {statistic!r}.")
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, such as 0.95, got {confidence!r}.")


def warn_if_few(runs: int, name: str, stacklevel: int) -> None:
    if runs < ENOUGH_RUNS:
        warnings.warn(
            f"Only {runs} run{'s' * (runs > 1)} in {name}: too few to trust an interval or a test. "
            f"Train at least {ENOUGH_RUNS} seeds, and 10 if you can.",
            FewSeedsWarning,
            stacklevel=stacklevel,
        )
