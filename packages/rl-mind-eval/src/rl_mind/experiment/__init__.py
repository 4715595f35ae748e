"""One training run with its folder and flags, and sweeps over configs and seeds."""

import importlib
from typing import TYPE_CHECKING

from ._grid import grid
from ._results import Failure, Results, Run
from ._seeding import derive_seed, seed_everything
from ._store import load_results
from ._sweep import sweep
from ._training._config import (
    Between,
    Count,
    Index,
    Limit,
    NetworkConfig,
    RunConfig,
    Scale,
    Share,
    StackConfig,
    UsageError,
)
from ._training._given import is_given

if TYPE_CHECKING:
    from ._training._flags import errors_as_messages, main, parse_flags
    from ._training._play import load_best, play
    from ._training._run import TEST_EPISODES, RunResult, TrainingRun
    from ._training._spaces import require_spaces
    from ._training._standard import is_atari, register_env, standard_env
else:
    # These need torch, which a script that only launches a sweep should not wait for.
    _LAZY = {
        "_flags": ["errors_as_messages", "main", "parse_flags"],
        "_play": ["load_best", "play"],
        "_run": ["TEST_EPISODES", "RunResult", "TrainingRun"],
        "_spaces": ["require_spaces"],
        "_standard": ["is_atari", "register_env", "standard_env"],
    }

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}._training.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "TEST_EPISODES",
    "Between",
    "Count",
    "Failure",
    "Index",
    "Limit",
    "NetworkConfig",
    "Results",
    "Run",
    "RunConfig",
    "RunResult",
    "Scale",
    "Share",
    "StackConfig",
    "TrainingRun",
    "UsageError",
    "derive_seed",
    "errors_as_messages",
    "grid",
    "is_atari",
    "is_given",
    "load_best",
    "load_results",
    "main",
    "parse_flags",
    "play",
    "register_env",
    "require_spaces",
    "seed_everything",
    "standard_env",
    "sweep",
]
