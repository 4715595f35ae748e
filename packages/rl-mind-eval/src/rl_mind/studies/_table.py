"""The numbers of a report: a row for each group of a task."""

import statistics
from dataclasses import dataclass

import numpy as np

from rl_mind import stats
from rl_mind.stats._estimate import ENOUGH_RUNS
from rl_mind.stats._scores import Floats
from rl_mind.stats._summary import Row, number_text

from ._finding import Group
from ._naming import MOST_IN_A_NAME, best_evaluation, programs_of

Cells = list[list[str]]


@dataclass(frozen=True)
class Table:
    """The groups of one task, best first.

    Attributes:
        lost: The groups whose runs have all failed.
        measure: What the scores are. They are tests only if every run has one.
        scores: `[runs]` for each group, and `rows` their statistics, by its name.
    """

    task: str
    groups: list[Group]
    lost: list[Group]
    measure: str
    scores: dict[str, Floats]
    rows: dict[str, Row]

    @classmethod
    def of(cls, task: str, groups: list[Group], lost: list[Group]) -> "Table":
        has_tests = all(run.test_return is not None for x in groups for run in x.runs.values())
        scores = {
            x.name: np.array(
                [r.test_return if has_tests else r.history[-1].mean for r in x.runs.values()]
            )
            for x in groups
        }
        rows = {row.name: row for row in stats.summary(scores).rows}
        return cls(
            task, groups, lost, "test return" if has_tests else "last evaluation", scores, rows
        )

    def chance(self, first: Group, second: Group) -> float:
        """That a run of `first` scores above a run of `second`. A tie counts for half."""
        gaps = self.scores[first.name][:, None] - self.scores[second.name]
        return float(np.sign(gaps).mean() + 1) / 2

    def champions(self) -> list[Group]:
        """The best group of each program, best first."""
        best = [next(x for x in self.groups if x.program == y) for y in programs_of(self.groups)]
        return [group for group in self.groups if any(group is x for x in best)]

    def records(self) -> list[dict[str, object]]:
        """For a spreadsheet."""
        return [
            {
                **self._facts(group),
                "rank": rank,
                "best_evaluation": _chosen_by(group),
                "measure": self.measure,
                **dict(zip(Row._fields[2:], self.rows[group.name][2:], strict=True)),
                "chance_best_beats_it": self.chance(self.groups[0], group) if rank > 1 else "",
                **{f"last.{name}": value for name, value in _metrics(group).items()},
            }
            for rank, group in enumerate(self.groups, 1)
        ] + [self._facts(group) for group in self.lost]

    def _facts(self, group: Group) -> dict[str, object]:
        names = {"name": short_name(group), "program": group.program, "task": self.task}
        settings = {f"config.{x}": group.settings[x] for x in (*group.varied, *group.apart)}
        return {**names, "runs": len(group.runs), "failed": len(group.failures), **settings}

    def cells(self) -> Cells:
        """For people. The first row is the heading."""
        heading = ["group", "runs", "best evaluation", f"mean {self.measure}", "IQM"]
        cells = [[*heading, "95% CI of the mean", "P(first beats it)"]]
        for group in self.groups:
            _, runs, mean, iqm, low, high = self.rows[group.name]
            count = f"{runs} ({len(group.failures)} failed)" if group.failures else str(runs)
            interval = f"{number_text(low)} to {number_text(high)}" if runs > 1 else "n/a"
            chance = "" if group is self.groups[0] else f"{self.chance(self.groups[0], group):.2f}"
            numbers = map(number_text, (_chosen_by(group), mean, iqm))
            cells.append([short_name(group), count, *numbers, interval, chance])
        lost = (
            [short_name(x), f"0 ({len(x.failures)} failed)", *["n/a"] * 4, ""] for x in self.lost
        )
        return [*cells, *lost]

    def verdict(self) -> str:
        apart = self.groups[0].apart
        others = f" The programs also differ in: {', '.join(apart)}." * (
            len(apart) > MOST_IN_A_NAME
        )
        return (self._test() + others).strip()

    def _test(self) -> str:
        """How the best two programs stand, or with one program its best two settings."""
        champions = self.champions()
        first, second, *_ = [*(champions if len(champions) > 1 else self.groups), None, None]
        if first is None or second is None:
            return ""
        names = short_name(first), short_name(second)
        if min(len(first.runs), len(second.runs)) < ENOUGH_RUNS:
            return (
                f"There are too few runs to conclude. Train at least {ENOUGH_RUNS} seeds of each."
            )
        found = stats.compare(self.scores[first.name], self.scores[second.name])
        gap, is_clear = found.difference, found.welch_p < 0.05
        text = (
            f'The mean {self.measure} of "{names[0]}" minus that of "{names[1]}" is '
            f"{number_text(gap.value)} (95% CI {number_text(gap.low)} to {number_text(gap.high)}). "
            f"By Welch's test, these runs show {'a' if is_clear else 'no'} difference at the 5% "
            f"level (p = {found.welch_p:.2g})."
        )
        has_failures = bool(first.failures or second.failures)
        return text + " Failed seeds are left out, which flatters a group." * has_failures


def short_name(group: Group) -> str:
    """Its name within its task."""
    return group.name.removesuffix(f" ({group.task})")


def metrics_of(group: Group) -> list[str]:
    """The extra metrics that all its runs have."""
    return sorted(set.intersection(*(set(run.history[-1].metrics) for run in group.runs.values())))


def _metrics(group: Group) -> dict[str, float]:
    runs = group.runs.values()
    return {x: float(stats.final_scores(runs, metric=x).mean()) for x in metrics_of(group)}


def _chosen_by(group: Group) -> float:
    return statistics.fmean(map(best_evaluation, group.runs.values()))
