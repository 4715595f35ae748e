"""Discounted returns and advantages, as pure functions of `[T, ...]` tensors."""

from rl_mind.returns._estimators import discounted_returns, gae

__all__ = ["discounted_returns", "gae"]
