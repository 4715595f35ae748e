"""The returns of a run's training episodes, for its log and its picture."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from rl_mind._shared_collect import Collector, watch_finished
from rl_mind.collectors import FinishedEpisodes
from rl_mind.evaluation._evaluator import ScalarWriter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Curve = list[tuple[int, float]]
"""Steps, each with the mean return of the episodes that ended since the one before."""


class EpisodeLog:
    """Adds to `curve` from the collectors among `objects`, which hold a stack of `seeds`."""

    def __init__(self, objects: Iterable[object], seeds: tuple[int, ...], curve: Curve) -> None:
        self._pops = [watch_finished(x) for x in objects if isinstance(x, Collector)]
        self._seeds, self._curve = seeds, curve

    def write(self, writer: ScalarWriter, steps: int) -> None:
        """Log the means of the episodes that have ended since the last call, if any has."""
        if not (self._pops and len(episodes := FinishedEpisodes.cat([x() for x in self._pops]))):
            return
        groups = [episodes]
        if self._seeds:
            members = episodes.copies % len(self._seeds)
            groups = [episodes[members == member] for member in range(len(self._seeds))]
        for seed, own in zip(self._seeds, groups, strict=False):
            if len(own):
                writer.add_scalar(f"train/return/seed-{seed}", float(own.returns.mean()), steps)
        # Seeds count equally, or those with the shortest episodes would count the most.
        means = [(x.returns.mean(), x.lengths.double().mean()) for x in groups if len(x)]
        mean_return, mean_length = (float(sum(x)) / len(means) for x in zip(*means, strict=True))
        writer.add_scalar("train/return", mean_return, steps)
        writer.add_scalar("train/length", mean_length, steps)
        if math.isfinite(mean_return):
            self._curve.append((steps, mean_return))


def draw_training(axes: "Axes", curve: Curve) -> None:
    """Add `curve` behind the evaluations' on `axes`."""
    if curve:
        evaluations, legend = axes.lines[0], axes.get_legend()
        (line,) = axes.plot(*zip(*curve, strict=True), color="0.6", linewidth=0.8, zorder=1.5)
        runs = f" ({evaluations.get_label()})" if legend else ""
        title = legend.get_title().get_text() if legend else None
        labels = [f"evaluation{runs}", "training episodes"]
        axes.legend(
            [evaluations, line], labels, title=title, title_fontsize="small", alignment="left"
        )
