"""Small networks, distributions and updates that most algorithms need."""

from rl_mind.nn._distributions import MaskedCategorical, TanhGaussian
from rl_mind.nn._mlp import EnsembleMLP, build_mlp
from rl_mind.nn._normalizer import RunningNormalizer
from rl_mind.nn._recurrent import RNNState, rnn_step, unroll, zero_state
from rl_mind.nn._targets import soft_update

__all__ = [
    "EnsembleMLP",
    "MaskedCategorical",
    "RNNState",
    "RunningNormalizer",
    "TanhGaussian",
    "build_mlp",
    "rnn_step",
    "soft_update",
    "unroll",
    "zero_state",
]
