"""A study in one table, with a row per config."""

import math
import re
from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, NamedTuple, SupportsIndex

from rl_mind._common import require

from ._estimate import Statistic, bootstrap, check_interval, warn_if_few
from ._scores import Scores, failed_in, scores_of

if TYPE_CHECKING:
    import pandas

# Not every Markdown reader takes a backslash before the second group.
_MARKDOWN = str.maketrans({c: f"\\{c}" for c in "\\`*_[]|"} | {c: f"&#{ord(c)};" for c in "&<$~"})
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[*"}  # At the start of a row, `\\` would take them as its own.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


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
        cells = [[cell.translate(_MARKDOWN) for cell in row] for row in self._cells()]
        head, *body = aligned(cells)
        rule = ["-" * len(head[0]), *(":".rjust(len(cell), "-") for cell in head[1:])]
        return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))

    def to_latex(self) -> str:
        """Return a LaTeX `tabular`, which needs no package."""
        rows = aligned([[_latex_text(cell) for cell in row] for row in self._cells()])
        head, *body = (rf"{' & '.join(row)} \\" for row in rows)
        begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
        return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])

    def __repr__(self) -> str:
        return "\n".join("  ".join(row) for row in aligned(self._cells()))

    def _repr_html_(self) -> str:
        """The classes keep a `$` from starting a formula."""
        rows = []
        for index, (name, *rest) in enumerate(self._cells()):
            tag = "td" if index else "th"
            first = f'<{tag} style="text-align: left">{escape(name)}</{tag}>'
            rows.append(f"<tr>{first}{''.join(f'<{tag}>{escape(x)}</{tag}>' for x in rest)}</tr>")
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'

    def _cells(self) -> list[list[str]]:
        """The first row is the heading, and the first column holds names."""
        of = "IQM" if self.statistic == "iqm" else "mean"
        heading = f"{self.confidence * 100:g}% CI of the {of}"
        cells = [["config", "runs", f"mean {self.metric or 'return'}", "IQM", heading]]
        for name, runs, mean, iqm, low, high in self.rows:
            interval = f"{number_text(low)} to {number_text(high)}" if runs > 1 else "n/a"
            cells.append([name, str(runs), number_text(mean), number_text(iqm), interval])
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


def number_text(value: float) -> str:
    if math.isnan(value):
        return "n/a"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"  # 12345, not 1.234e+04.


def _latex_text(text: str) -> str:
    text = re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))  # Two hyphens would make a dash.
    return re.sub(r"(?<![^ =(])-(?=\d)", "$-$", text)  # A minus sign.


def aligned(cells: list[list[str]]) -> list[list[str]]:
    """Pad the names on the right and the numbers on the left, with each row on one line."""
    cells = [[" ".join(cell.splitlines()) for cell in row] for row in cells]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [[name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in cells]
