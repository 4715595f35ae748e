"""Statistics over training runs: estimates with intervals, and tests between two methods."""

from ._compare import Comparison, compare, holm
from ._estimate import Estimate, FewSeedsWarning, iqm, mean
from ._scores import final_scores
from ._summary import Summary, summary

__all__ = [
    "Comparison",
    "Estimate",
    "FewSeedsWarning",
    "Summary",
    "compare",
    "final_scores",
    "holm",
    "iqm",
    "mean",
    "summary",
]
