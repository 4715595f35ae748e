"""A study in one table, with a row per config."""

import math
from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from rl_mind._common import require

from . import _tables
from ._estimate import Statistic, bootstrap, check_interval, warn_if_few
from ._scores import Scores, failed_in, scores_of

if TYPE_CHECKING:
    import pandas


class Row(NamedTuple):
    """The numbers of one config. What it has too few runs for is NaN."""

    name: str
    runs: int
    mean: float = math.nan
    iqm: float = math.nan
    low: float = math.nan
    high: float = math.nan


@dataclass(frozen=True, repr=False)
class Summary:
    """The table that `summary` returns. Print it, show it in a notebook, or convert it.

    Attributes:
        rows: For each config, a named tuple of `name`, `runs`, `mean`, `iqm`, `low` and `high`.
        statistic: What the intervals from `low` to `high` are for, `"mean"` or `"iqm"`.
        confidence: Their level.
        metric: The extra metric that the table is of, if not the return.
        failed: The seeds that failed, for each config that has any. The table then lists them.
    """

    rows: tuple[Row, ...]
    statistic: Statistic
    confidence: float
    metric: str | None
    failed: Mapping[str, tuple[int, ...]] = field(default_factory=dict, hash=False)

    def __setstate__(self, state: Mapping[str, object]) -> None:
        vars(self).update({"failed": {}, **state})  # Older pickles have none.

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the numbers in full. The interval is `mean_low` to `mean_high`, or `iqm_...`."""
        columns = ["name", "runs", "mean", "iqm", f"{self.statistic}_low", f"{self.statistic}_high"]
        table = require("pandas", "Making a table").DataFrame(list(self.rows), columns=columns)
        if self.failed:
            table["failed_seeds"] = [list(self.failed.get(row.name, ())) for row in self.rows]
        return table

    def to_markdown(self) -> str:
        """Return a Markdown table."""
        return _tables.markdown(self._cells())

    def to_latex(self) -> str:
        """Return a LaTeX `tabular`, which needs no package."""
        return _tables.latex(self._cells())

    def __repr__(self) -> str:
        return _tables.plain(self._cells())

    def _repr_html_(self) -> str:
        return _tables.html(self._cells())

    def _cells(self) -> list[list[str]]:
        of = "IQM" if self.statistic == "iqm" else "mean"
        heading = f"{self.confidence * 100:g}% CI of the {of}"
        cells = [["config", "runs", f"mean {self.metric or 'return'}", "IQM", heading]]
        for name, runs, mean, iqm, low, high in self.rows:
            interval = f"{_number(low)} to {_number(high)}" if runs > 1 else "n/a"
            cells.append([name, str(runs), _number(mean), _number(iqm), interval])
        if self.failed:
            seeds = [", ".join(map(str, self.failed.get(row.name, ["none"]))) for row in self.rows]
            return [[*row, cell] for row, cell in zip(cells, ["failed seeds", *seeds], strict=True)]
        return cells


def summary(
    results: Mapping[str, Scores],
    *,
    metric: str | None = None,
    last: SupportsIndex = 1,
    statistic: Statistic = "mean",
    confidence: float = 0.95,
) -> Summary:
    """Return a row per config: its number of runs, and their mean, IQM and bootstrap interval.

    A config with one run has no interval, and one whose runs all failed has no numbers.

    Args:
        results: A sweep's results, or any mapping of names to runs or to one number per run.
        metric: The name of an extra metric, in place of the mean return.
        last: How many final evaluations of each run to average.
        statistic: What the interval is for: `"mean"`, or `"iqm"` for the interquartile mean.
        confidence: The level of the intervals, between 0 and 1.
    """
    if not isinstance(results, Mapping):
        raise TypeError(
            f"results must map names to runs, like {{'td3': runs}}, got a {type(results).__name__}."
        )
    check_interval(statistic, confidence)
    rows = []
    for name, group in results.items():
        if isinstance(group, Sized) and len(group) == 0:
            rows.append(Row(str(name), 0))
            continue
        scores = scores_of(group, repr(name), metric=metric, last=last)
        if len(scores) > 1:
            warn_if_few(len(scores), repr(name), stacklevel=3)
        mean, iqm = bootstrap(scores, "mean", confidence), bootstrap(scores, "iqm", confidence)
        _, low, high = iqm if statistic == "iqm" else mean
        rows.append(Row(str(name), len(scores), *map(float, (mean[0], iqm[0], low, high))))
    failed = {str(name): failed_in(group) for name, group in results.items() if failed_in(group)}
    return Summary(tuple(rows), statistic, confidence, metric, failed)


def _number(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"  # 12345, not 1.234e+04.
