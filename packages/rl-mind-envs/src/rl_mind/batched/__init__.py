"""Simulators that step parallel environments at once, with `SyncVectorEnv`'s exact numbers."""

from rl_mind.batched._base import BatchedEnv
from rl_mind.batched._draws import Draws
from rl_mind.batched._factory import make_simulator

__all__ = ["BatchedEnv", "Draws", "make_simulator"]
