"""Small networks, distributions and updates that most algorithms need."""

from rl_mind.nn._cnn import build_cnn
from rl_mind.nn._distributions import MaskedCategorical, TanhGaussian
from rl_mind.nn._encoder import build_encoder, build_flattener
from rl_mind.nn._init import orthogonal_init
from rl_mind.nn._mlp import EnsembleMLP, build_mlp
from rl_mind.nn._normalizer import RunningNormalizer
from rl_mind.nn._recurrent import RNNState, rnn_step, unroll, zero_state
from rl_mind.nn._rewards import RewardNormalizer
from rl_mind.nn._scaling import ActionScaler
from rl_mind.nn._spaces import ActionDecoder, build_normalizer
from rl_mind.nn._targets import soft_update

__all__ = [
    "ActionDecoder",
    "ActionScaler",
    "EnsembleMLP",
    "MaskedCategorical",
    "RNNState",
    "RewardNormalizer",
    "RunningNormalizer",
    "TanhGaussian",
    "build_cnn",
    "build_encoder",
    "build_flattener",
    "build_mlp",
    "build_normalizer",
    "orthogonal_init",
    "rnn_step",
    "soft_update",
    "unroll",
    "zero_state",
]
