"""Copies of a Gymnasium environment, stepped together with tensors."""

from rl_mind.env._interface import EnvStep, VecEnvLike
from rl_mind.env._vec_env import VecEnv

__all__ = ["EnvStep", "VecEnv", "VecEnvLike"]
