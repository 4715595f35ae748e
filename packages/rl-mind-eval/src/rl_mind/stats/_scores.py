"""From runs to numbers. The unit is always the run, never the episode."""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from rl_mind.evaluation import EvalResult


class HasHistory(Protocol):
    """An `Evaluator`, or a `Run` of a sweep."""

    @property
    def history(self) -> "Sequence[EvalResult]": ...


RunLike: TypeAlias = "HasHistory | Sequence[EvalResult]"
Curves: TypeAlias = "Iterable[RunLike] | ArrayLike"
Scores: TypeAlias = "ArrayLike | Iterable[RunLike]"
Floats: TypeAlias = NDArray[np.float64]


class PartialRuns(list[Any]):
    """The runs of a config, whose `failed` seeds are missing."""

    def __init__(self, runs: Iterable[Any] = (), failed: Iterable[int] = ()) -> None:
        super().__init__(runs)
        self.failed = tuple(failed)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return PartialRuns(found, self.failed) if isinstance(index, slice) else found


class _PartialScores(np.ndarray[Any, Any]):
    """The scores of such runs. Arithmetic on them keeps `failed`."""

    failed: tuple[int, ...] = ()

    def __array_finalize__(self, source: object) -> None:
        self.failed = failed_in(source)

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_failed, (np.asarray(self), self.failed)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if not array.ndim else _with_failed(np.asarray(array), self.failed)


def failed_in(runs: object) -> tuple[int, ...]:
    """Return the seeds that a sweep's runs, or their scores, lack because they failed."""
    return runs.failed if isinstance(runs, PartialRuns | _PartialScores) else ()


def name_failed(failed: Sequence[int]) -> str:
    """Return words such as "seeds 3, 4 failed", or nothing."""
    seeds = ", ".join(map(str, failed[:8])) + f" and {len(failed) - 8} more" * (len(failed) > 8)
    return f"seed{'s' * (len(failed) > 1)} {seeds} failed" if failed else ""


def _with_failed(scores: Floats, failed: tuple[int, ...]) -> Floats:
    if not failed:
        return scores
    marked = scores.view(_PartialScores)
    marked.failed = failed
    return marked


def final_scores(runs: Curves, *, metric: str | None = None, last: SupportsIndex = 1) -> Floats:
    """Return each run's score at the end of training, `[runs]`.

    The best evaluation of a run is not offered: the maximum of noisy values is biased upwards.

    Args:
        runs: Runs of a sweep, evaluators or histories, one per seed. Or an array `[runs, steps]`.
        metric: The name of an extra metric, in place of the mean return.
        last: How many final evaluations to average.
    """
    from rl_mind._shared_core import whole_number  # It loads torch, which plain numbers spare.

    count = whole_number("last", last)
    scores = []
    for index, run in enumerate(_listed(runs, "runs")):
        _, values = curve_of(run, metric, f"run {index}")
        if len(values) < count:
            raise ValueError(f"last is {count}, but run {index} has {len(values)} evaluations.")
        scores.append(values[-count:].mean())
    return _with_failed(np.array(scores), failed_in(runs))


def is_run(value: object) -> bool:
    """Tell whether `value` is one run: a history, or something that has one."""
    history = getattr(value, "history", value)
    return isinstance(history, Sequence) and (
        hasattr(value, "history") or (len(history) > 0 and hasattr(history[0], "rewards"))
    )


def is_series(value: Any) -> bool:
    """Tell whether `value` is one run as plain numbers, `[steps]`."""
    if isinstance(value, list | tuple):
        return len(value) > 0 and isinstance(value[0], numbers.Real)
    return getattr(value, "ndim", None) == 1 and len(value) > 0


def curve_of(run: object, metric: str | None, name: str) -> tuple[Floats, Floats]:
    """Return the steps and values of a run's evaluations, each `[evaluations]`."""
    if is_series(run):
        if metric is not None:
            raise ValueError(f"metric applies to evaluations, but {name} holds plain numbers.")
        values = np.array(getattr(run, "tolist", lambda: run)(), dtype=np.float64)
        return np.arange(1.0, len(values) + 1), values
    history: Any = getattr(run, "history", run)
    if isinstance(history, Sequence) and not history:
        raise ValueError(
            f"{name} has no evaluation. Train for longer than the evaluator's `every`."
        )
    if not is_run(run):
        raise TypeError(
            f"{name} must be a run of a sweep, an Evaluator, its history or an array [steps], "
            f"got a {type(run).__name__}."
        )
    if metric is None:
        points = [(result.step, result.mean) for result in history]
    else:
        points = [(r.step, r.metrics[metric]) for r in history if metric in r.metrics]
    if not points:
        known = sorted({key for result in history for key in result.metrics})
        raise ValueError(f"{name} has no metric {metric!r}. Its metrics are {known}.")
    steps, values = np.array(points, dtype=np.float64).T
    return steps, values


def scores_of(
    scores: Scores, name: str, *, metric: str | None = None, last: SupportsIndex = 1
) -> Floats:
    """Return one finite number per run, `[runs]`, from numbers or from runs."""
    items = _listed(scores, name)
    if any(map(is_run, items)) or getattr(scores, "ndim", None) == 2:
        return checked_finite(final_scores(items, metric=metric, last=last), name)
    if metric is not None or last != 1:
        raise ValueError(f"metric and last apply to runs, but {name} holds plain numbers.")
    if any(np.ndim(item) for item in items):
        raise ValueError(
            f"{name} must hold one number per run, but holds several. Episodes of one run are not "
            "independent samples of a method: average them first. For curves, give one array "
            "[runs, steps]."
        )
    if any(isinstance(item, str) or not hasattr(item, "__float__") for item in items):
        raise TypeError(f"{name} must hold numbers or runs, got {items!r}.")
    return checked_finite(np.array([float(item) for item in items]), name)


def checked_finite(values: Floats, name: str) -> Floats:
    """Return `values`, `[runs, ...]`, unless one is NaN or infinite."""
    if len(bad := np.argwhere(~np.isfinite(values))):
        raise ValueError(
            f"Run {bad[0][0]} of {name} has the value {values[tuple(bad[0])]}. Give a diverged run "
            "a finite score, such as the lowest possible: leaving it out would flatter the method."
        )
    return values


def each_run(runs: Any) -> list[Any]:
    """Return the items of `runs`. Those of a data frame are its rows, not its columns' names."""
    return list(np.asarray(runs) if hasattr(runs, "columns") else runs)


def _listed(runs: object, name: str) -> list[Any]:
    if is_run(runs) or hasattr(runs, "rewards"):
        raise TypeError(
            f"{name} must hold one entry per run, but is a single run or evaluation. Its episodes "
            "say nothing of the spread between seeds: train several and pass them in a list."
        )
    if isinstance(runs, Mapping):
        raise TypeError(f"{name} must hold the runs of one config. Pick one of {list(runs)}.")
    if isinstance(runs, str) or not isinstance(runs, Iterable):
        raise TypeError(f"{name} must hold one entry per run, got {runs!r}.")
    if not (items := each_run(runs)):
        cause = f": {name_failed(failed)}" if (failed := failed_in(runs)) else ""
        raise ValueError(
            f"{name} is empty{cause}. If it comes from a sweep, see the results' `failures`."
        )
    return items
