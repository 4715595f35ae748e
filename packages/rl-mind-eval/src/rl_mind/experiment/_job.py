"""One run of a sweep, under the same conditions in whichever process it lands."""

import contextlib
import copy
import importlib.metadata
import platform
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._configs import json_number
from ._quiet import hidden_progress_bars
from ._seeding import seed_everything

# What is stored of a finished run, or the traceback of a failed one.
Outcome: TypeAlias = dict[str, Any] | str

_LIBRARIES = ("rl-mind-core", "rl-mind-envs", "rl-mind-collect", "rl-mind-eval")


@dataclass(frozen=True, eq=False)
class Job:
    """A call of `train` that is yet to be made."""

    train: Callable[[Any, int], object]
    name: str
    config: Any
    seed: int

    def execute(self) -> Outcome:
        """Make the call. Only Ctrl-C escapes."""
        try:
            with _isolated(self.seed), hidden_progress_bars():
                start = time.perf_counter()
                returned = self.train(copy.deepcopy(self.config), self.seed)
                seconds = round(time.perf_counter() - start, 3)
            return {"versions": _versions(), "seconds": seconds, "history": _history(returned)}
        except (Exception, SystemExit):
            return traceback.format_exc()


@contextlib.contextmanager
def _isolated(seed: int) -> Iterator[None]:
    """Give a run seeded generators and one torch thread, then give the caller its own back."""
    import torch

    from rl_mind.support import generators_preserved

    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    with generators_preserved():
        try:
            torch.set_num_threads(1)
            seed_everything(seed)
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)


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
    entries = []
    for result in history:
        if not (rewards := result.rewards.reshape(-1).tolist()):
            raise ValueError(f"train returned an evaluation without rewards at step {result.step}.")
        entries.append(
            {
                "step": int(result.step),
                "is_best": bool(result.is_best),
                "metrics": {key: json_number(value) for key, value in result.metrics.items()},
                "rewards": [json_number(reward) for reward in rewards],
            }
        )
    return entries


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in (*_LIBRARIES, "torch", "numpy", "gymnasium"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions
