"""Typed building blocks for reinforcement learning.

The everyday names import from here (`from rl_mind import VecEnv`). Each loads on first use, so
`import rl_mind` itself loads no torch and registers no environment.
"""

import importlib as _importlib
import pkgutil as _pkgutil
from typing import TYPE_CHECKING

# The four members ship the sub-packages, and an editable install keeps each in its own folder.
__path__ = _pkgutil.extend_path(__path__, __name__)

_EXPORTS = {
    "core": ["Action", "ActionT", "Actor", "RecurrentActor", "StochasticAction", "TensorStruct"],
    "data": ["Episode", "ReplayBuffer", "Rollout", "Transitions", "minibatches"],
    "env": ["EnvStep", "VecEnv"],
    "collectors": ["EpisodeCollector", "RolloutCollector", "TransitionCollector"],
    "evaluation": ["EvalResult", "Evaluator", "actor_policy", "record_video"],
    "nn": ["build_mlp", "soft_update"],
    "notebook": [
        "is_notebook",
        "outputs_directory",
        "run_directory",
        "setup_tensorboard",
        "silence_known_warnings",
        "video_display",
    ],
    "rendering": [
        "DecimateTrimmer",
        "FrameViewer",
        "HistoryEntry",
        "RenderWidget",
        "Trimmer",
        "WindowTrimmer",
        "animate_frames",
        "decode_frame",
        "encode_frame",
        "rollout_frames",
    ],
}

if TYPE_CHECKING:
    from rl_mind import actors as actors
    from rl_mind import batched as batched
    from rl_mind import checkpoint as checkpoint
    from rl_mind import collectors as collectors
    from rl_mind import core as core
    from rl_mind import data as data
    from rl_mind import env as env
    from rl_mind import envs as envs
    from rl_mind import evaluation as evaluation
    from rl_mind import experiment as experiment
    from rl_mind import mazemdp_env as mazemdp_env
    from rl_mind import nn as nn
    from rl_mind import notebook as notebook
    from rl_mind import plots as plots
    from rl_mind import profiles as profiles
    from rl_mind import rendering as rendering
    from rl_mind import returns as returns
    from rl_mind import stats as stats
    from rl_mind.collectors import *
    from rl_mind.core import *
    from rl_mind.data import *
    from rl_mind.env import *
    from rl_mind.evaluation import *
    from rl_mind.nn import *
    from rl_mind.notebook import *
    from rl_mind.rendering import *
else:
    # Hidden from type checkers, to which a module `__getattr__` makes every typo a valid name.
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            value = getattr(_importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
            globals()[name] = value
            return value
        if any(name == module.name for module in _pkgutil.iter_modules(__path__)):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        # Without the other sub-packages: tools fetch all that is listed, and `envs` registers ids.
        return sorted({*globals(), *_HOMES, *_EXPORTS})
