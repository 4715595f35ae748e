"""Measure an actor during training, keep the best one, and watch it."""

from rl_mind.evaluation._evaluator import Evaluator
from rl_mind.evaluation._results import EvalResult

__all__ = ["EvalResult", "Evaluator"]
