"""One call of `train`, under the same conditions in whichever process it lands."""

import contextlib
import copy
import importlib.metadata
import io
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from rl_mind._common import isolated, require, seed_everything
from rl_mind._common.code._record import SWEEPS_CODE, CodeRecord
from rl_mind._common.code._remembered import checked_for_leaks
from rl_mind.runs._history import history_as_json
from rl_mind.stats._scores import is_run

from . import _run_folders

# What is stored of each seed's run, the traceback of a failed call, or a `LeakError`.
Outcome: TypeAlias = list[dict[str, Any]] | str | Exception


@dataclass(frozen=True, eq=False)
class Job:
    """A call of `train` that is yet to be made: with all its seeds if `stacked`, else with one.

    With a `folder`, `train` takes only a config, which then names the seeds and that folder.
    """

    train: Callable[..., object]
    name: str
    config: Any
    seeds: tuple[int, ...]
    stacked: bool
    leak_check: str | None = None
    code: CodeRecord | None = None
    folder: Path | None = None

    def execute(self) -> Outcome:
        """Make the call. Only Ctrl-C escapes."""
        from rl_mind.stacking import LeakError

        token = SWEEPS_CODE.set(self.code)
        try:
            with (
                isolated(self.seeds[0]),
                hidden_progress_bars(),
                checked_for_leaks(self._rehearse, self.leak_check),
            ):
                start = time.perf_counter()
                returned = self._call(copy.deepcopy(self.config))
                seconds = round((time.perf_counter() - start) / len(self.seeds), 3)
            runs = _members(returned, self.seeds) if self.stacked else [_only_run(returned)]
            shared = {"versions": _versions(), "stack": list(self.seeds), "seconds": seconds}
            stored = [shared | {"history": _history(run)} for run in runs]
            return _run_folders.with_tests(stored, returned) if self.folder else stored
        except LeakError as error:
            return error
        except (Exception, SystemExit):
            return traceback.format_exc()
        finally:
            SWEEPS_CODE.reset(token)

    def _call(self, config: Any) -> object:
        if self.folder:
            return _run_folders.train_in(self.folder, self.train, config, self.seeds)
        return self.train(config, self.seeds if self.stacked else self.seeds[0])

    def _rehearse(self, seeds: tuple[int, ...]) -> object:
        # Unusual seeds, since `train` may write files that are named after them.
        seeds = tuple(100_000 + seed for seed in seeds)
        seed_everything(100_000)
        config = copy.deepcopy(self.config)
        if self.folder:  # On the CPU, where a run repeats itself bit for bit.
            return self.train(replace(config, seeds=seeds, device="cpu"))
        return self.train(config, seeds)


def _members(returned: object, seeds: tuple[int, ...]) -> Sequence[object]:
    """Return the runs of a stack. Its own `history`, if it has one, pools them."""
    runs = getattr(returned, "members", returned)
    if not isinstance(runs, Sequence) or is_run(runs):
        raise TypeError(
            "With stack=, train must return one Evaluator or history per seed, in a list or as "
            f"the `members` of an object, got {returned!r:.80}."
        )
    if len(runs) != len(seeds):
        raise ValueError(
            f"train must return one run for each of the seeds {seeds}, but returned {len(runs)}. "
            "A stack can be smaller than `stack`, so take its size from len(seeds)."
        )
    return runs


def _only_run(returned: object) -> object:
    members = getattr(returned, "members", None)
    if not isinstance(members, Sequence) or not members:
        return returned
    if len(members) > 1:
        raise ValueError(
            f"train returned a stack of {len(members)} runs for one seed. Pass "
            f"stack={len(members)} to sweep, which then calls train(config, seeds)."
        )
    return members[0]


def _history(returned: object) -> list[dict[str, Any]]:
    from rl_mind.evaluation import EvalResult

    history = getattr(returned, "history", returned)
    if not isinstance(history, list | tuple) or not all(isinstance(r, EvalResult) for r in history):
        raise TypeError(f"train must return an Evaluator or its history, got {returned!r:.80}.")
    if not history:
        raise ValueError(
            "train returned an empty history. Call evaluator.run_if_needed in the training loop, "
            "and train for longer than the evaluator's `every`."
        )
    for result in history:
        if not result.rewards.numel():
            raise ValueError(f"train returned an evaluation without rewards at step {result.step}.")
    return history_as_json(history)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    ours = "rl-mind-core", "rl-mind-envs", "rl-mind-collect", "rl-mind-eval"
    for name in (*ours, "torch", "numpy", "gymnasium"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


class _Sink(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


@contextlib.contextmanager
def hidden_progress_bars() -> Iterator[None]:
    """Keep `train`'s bars from writing over the sweep's. Unlike disabled ones, they still count."""
    # tqdm reads its `TQDM_*` variables only on import, so its constructor is replaced.
    bar = require("tqdm", "A sweep").tqdm
    original, initialise = vars(bar)["__init__"], bar.__init__

    def hidden(self: object, *args: Any, **kwargs: Any) -> None:
        # A notebook's bar is a widget, which writes to no file.
        change = {"disable": True} if kwargs.get("gui") else {"file": _Sink()}
        initialise(self, *args, **(kwargs | change))

    bar.__init__ = hidden
    try:
        yield
    finally:
        bar.__init__ = original
        sys.stdout.flush()
