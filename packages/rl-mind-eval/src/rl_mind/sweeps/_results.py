"""What a sweep gives back."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rl_mind._common import require
from rl_mind.stats._scores import PartialRuns

if TYPE_CHECKING:
    import pandas

    from rl_mind.evaluation import EvalResult


@dataclass(frozen=True, eq=False)
class Run:
    """The finished training of one seed. `rl_mind.stats` and `rl_mind.plots` take lists of these.

    Attributes:
        name: The name of its config.
        seed: Its seed.
        config: The config as JSON data: a dataclass is a dict, and a tuple a list.
        history: Its evaluations.
        seconds: How long it took. The runs of a stack share its time equally.
        versions: Those of Python and of the libraries, where it ran.
        stack: The seeds that were trained together, its own among them; `(seed,)` if it ran alone.
        test_return: The mean return of its best actor on the test episodes, if it has a `folder`.
        folder: Its run folder, if it has one. The seeds of a stack share theirs.
    """

    name: str
    seed: int
    config: Any = field(repr=False)
    history: "list[EvalResult]" = field(repr=False)
    seconds: float
    versions: dict[str, str] = field(repr=False)
    stack: tuple[int, ...] = field(default=(), repr=False)
    test_return: float | None = field(default=None, repr=False)
    folder: Path | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "stack", tuple(self.stack) or (self.seed,))

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        # Runs pickled by rl-mind 1.0.0 have no stack.
        vars(self).update({"stack": (state["seed"],), **state})


@dataclass(frozen=True)
class Failure:
    """A seed whose `train` raised an error or lost its process. The next sweep tries again."""

    name: str
    seed: int
    traceback: str

    @property
    def reason(self) -> str:
        """The traceback's last error, in one line."""
        errors = re.findall(r"^[\w.]*(?:Error|Exception|Exit)\b.*", self.traceback, re.MULTILINE)
        return str(errors[-1]) if errors else next(iter(self.traceback.splitlines()), "")


class Results(Mapping[str, list[Run]]):
    """The finished runs of each config, by name, in the order of the seeds.

    Attributes:
        failures: The runs that failed, which the lists lack. Statistics and figures name them.
    """

    def __init__(self, runs: Mapping[str, list[Run]], failures: Iterable[Failure] = ()) -> None:
        self._runs = dict(runs)
        self.failures = list(failures)

    def __getitem__(self, name: str) -> list[Run]:
        if name not in self._runs:
            raise KeyError(f"No config is named {name!r}. The names are {list(self._runs)}.")
        failed = [failure.seed for failure in self.failures if failure.name == name]
        return PartialRuns(self._runs[name], failed) if failed else self._runs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._runs)

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        parts = [f"{name!r}: seeds {[run.seed for run in runs]}" for name, runs in self.items()]
        if self.failures:
            parts.append(f"{len(self.failures)} failed")
        return f"Results({', '.join(parts)})"

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a table with one row per evaluation.

        The columns are `name`, `seed`, `step`, `mean_return`, `is_best`, then `metrics.<key>` for
        each extra metric and `config.<field>` for each field of the configs. If any run has
        failed, there is also a column `failed`, and a row with no numbers for each such run.
        """
        pandas = require("pandas", "Making a table")
        rows = [
            {
                "name": run.name,
                "seed": run.seed,
                "step": result.step,
                "mean_return": result.mean,
                "is_best": result.is_best,
                "metrics": result.metrics,
                "config": run.config,
            }
            for runs in self.values()
            for run in runs
            for result in run.history
        ]
        if self.failures:
            rows = [row | {"failed": False} for row in rows]
            empty = {"step": None, "mean_return": math.nan, "is_best": False, "failed": True}
            rows += [{"name": x.name, "seed": x.seed} | empty for x in self.failures]
        if not rows:
            return pandas.DataFrame(columns=["name", "seed", "step", "mean_return", "is_best"])
        return pandas.json_normalize(rows)
