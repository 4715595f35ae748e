"""Measure an actor during training, keep the best one, and watch it."""

from rl_mind.evaluation._critic_bias import CriticBias, critic_bias
from rl_mind.evaluation._evaluator import Evaluator
from rl_mind.evaluation._policy import actor_policy
from rl_mind.evaluation._results import EvalResult
from rl_mind.evaluation._stacked import MemberRecord, StackedEvaluator
from rl_mind.evaluation._video import record_video

__all__ = [
    "CriticBias",
    "EvalResult",
    "Evaluator",
    "MemberRecord",
    "StackedEvaluator",
    "actor_policy",
    "critic_bias",
    "record_video",
]
