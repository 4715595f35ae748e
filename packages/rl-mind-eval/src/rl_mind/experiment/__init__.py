"""One training run with its folder and flags, sweeps over configs and seeds, and reports."""

import importlib
import sys
from typing import TYPE_CHECKING

from rl_mind._common import UsageError, derive_seed, seed_everything
from rl_mind.runs._config import (
    AgentConfig,
    EnvConfig,
    NetworkConfig,
    RunConfig,
    StackConfig,
    is_given,
)
from rl_mind.runs._ranges import Between, Count, Index, Limit, Scale, Share
from rl_mind.studies._loading import load_results
from rl_mind.sweeps._grid import grid
from rl_mind.sweeps._results import Failure, Results, Run
from rl_mind.sweeps._sweep import sweep

if TYPE_CHECKING:
    from rl_mind.runs._flags import errors_as_messages, main, parse_flags
    from rl_mind.runs._result import TEST_EPISODES, RunResult
    from rl_mind.runs._run import TrainingRun
    from rl_mind.runs._setup import Setup
    from rl_mind.runs._spaces import require_spaces
    from rl_mind.runs._standard import (
        is_atari,
        make_env,
        make_tabular_env,
        register_env,
        standard_env,
    )
    from rl_mind.studies._play import load_best, play
    from rl_mind.studies._report import report
else:
    # These need torch, which a script that only launches a sweep should not wait for.
    _LAZY = [f"runs._{x}" for x in ("standard", "spaces", "result", "run", "flags", "setup")]
    _LAZY += ["studies._play", "studies._report"]

    def __getattr__(name: str) -> object:
        for file in _LAZY if name in __all__ else ():
            if hasattr(module := importlib.import_module(f"rl_mind.{file}"), name):
                return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


# Where stored pickles look for these names.
_OLD = ["_grid", "_results", "_seeding", "_store", "_sweep", "_training"]
_OLD += [f"_training._{x}" for x in ("config", "flags", "play", "run", "spaces", "standard")]
sys.modules.update({f"{__name__}.{path}": sys.modules[__name__] for path in _OLD})

__all__ = [
    "TEST_EPISODES",
    "AgentConfig",
    "Between",
    "Count",
    "EnvConfig",
    "Failure",
    "Index",
    "Limit",
    "NetworkConfig",
    "Results",
    "Run",
    "RunConfig",
    "RunResult",
    "Scale",
    "Setup",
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
    "make_env",
    "make_tabular_env",
    "parse_flags",
    "play",
    "register_env",
    "report",
    "require_spaces",
    "seed_everything",
    "standard_env",
    "sweep",
]
