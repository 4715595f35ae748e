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
    "core": "Action ActionT Actor RecurrentActor StateT StochasticAction TensorStruct make_struct",
    "data": """
        Episode FrameStackBuffer FrameStore NStepAccumulator NStepTransitions PrioritizedBatch
        PrioritizedBuffer RecurrentRollout ReplayBuffer RingBuffer Rollout SequenceBuffer Sequences
        Transitions load_dataset minibatches n_step_transitions sample_mixed save_dataset
        with_hindsight
    """,
    "env": "EnvStep VecEnv VecEnvLike WithInfo stacked_env state_index",
    "stacking": "LeakError Stack check_independence",
    "capturing": "NotReplayedWarning capture",
    "collectors": """
        EpisodeCollector FinishedEpisodes RolloutCollector SarsaCollector SarsaTransitions
        TransitionCollector learn_online
    """,
    "evaluation": """
        CriticBias EvalResult Evaluator MemberRecord StackedEvaluator actor_policy critic_bias
        record_video
    """,
    "nn": """
        ActionDecoder ActionScaler EnsembleMLP MaskedCategorical RNNState RewardNormalizer
        RunningNormalizer TanhGaussian build_cnn build_encoder build_flattener build_mlp
        build_normalizer orthogonal_init rnn_step soft_update unroll zero_state
    """,
    "notebook": """
        is_notebook outputs_directory run_directory setup_tensorboard silence_known_warnings
        video_display
    """,
    "rendering": """
        DecimateTrimmer FrameViewer HistoryEntry RenderWidget Trimmer WindowTrimmer animate_frames
        decode_frame encode_frame rollout_frames
    """,
}

if TYPE_CHECKING:
    import rl_mind.actors as _actors
    import rl_mind.batched as _batched
    import rl_mind.capturing as _capturing
    import rl_mind.check as _check
    import rl_mind.checkpoint as _checkpoint
    import rl_mind.collectors as _collectors
    import rl_mind.core as _core
    import rl_mind.data as _data
    import rl_mind.datasets as _datasets
    import rl_mind.env as _env
    import rl_mind.envs as _envs
    import rl_mind.evaluation as _evaluation
    import rl_mind.experiment as _experiment
    import rl_mind.mazemdp_env as _mazemdp_env
    import rl_mind.nn as _nn
    import rl_mind.notebook as _notebook
    import rl_mind.plots as _plots
    import rl_mind.profiles as _profiles
    import rl_mind.rendering as _rendering
    import rl_mind.returns as _returns
    import rl_mind.stacking as _stacking
    import rl_mind.stats as _stats
    import rl_mind.support as _support
    from rl_mind.capturing import *
    from rl_mind.collectors import *
    from rl_mind.core import *
    from rl_mind.data import *
    from rl_mind.env import *
    from rl_mind.evaluation import *
    from rl_mind.nn import *
    from rl_mind.notebook import *
    from rl_mind.rendering import *
    from rl_mind.stacking import *

    # Assigned, because Pyright cannot follow `from rl_mind import x` into another portion.
    actors = _actors
    batched = _batched
    capturing = _capturing
    check = _check
    checkpoint = _checkpoint
    collectors = _collectors
    core = _core
    data = _data
    datasets = _datasets
    env = _env
    envs = _envs
    evaluation = _evaluation
    experiment = _experiment
    mazemdp_env = _mazemdp_env
    nn = _nn
    notebook = _notebook
    plots = _plots
    profiles = _profiles
    rendering = _rendering
    returns = _returns
    stacking = _stacking
    stats = _stats
    support = _support
else:
    # Hidden from type checkers, to which a module `__getattr__` makes every typo a valid name.
    _HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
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
