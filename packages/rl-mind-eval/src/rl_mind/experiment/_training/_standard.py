"""Benchmark environments, set up as the papers have them."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

import gymnasium as gym
import torch

from rl_mind._extras import require
from rl_mind.env import VecEnv, stacked_env
from rl_mind.support import whole_number

from ._config import UsageError


def standard_env(
    env_name: str,
    num_envs: int,
    seeds: Iterable[SupportsIndex],
    *,
    training: bool = False,
    device: torch.device | str = "cpu",
) -> VecEnv:
    """A `stacked_env` whose images keep their dtype, and which also knows two families of ids.

    `MinAtar/` ids are registered if need be. An `ALE/` id gets ale-py's vector environment with the
    usual preprocessing: four grey frames of 84×84, each the brighter of the last two of four, up to
    30 idle frames at a start, and sticky actions. For `training`, its rewards are clipped to ±1.
    """
    if env_name.startswith("ALE/"):
        _library("ale_py", env_name)
        firsts = [whole_number("each seed", seed, minimum=0) for seed in seeds]
        each = [x + copy for copy in range(whole_number("num_envs", num_envs)) for x in firsts]
        envs = gym.make_vec(env_name, len(each), reward_clipping=training)
        options: dict[str, Any] = {"same_step_reset": True, "keep_dtype": True, "device": device}
        return VecEnv.from_vector(envs, seed=each, **options)
    if env_name.startswith("MinAtar/") and "MinAtar/Breakout-v1" not in gym.registry:
        _library("minatar.gym", env_name).register_envs()
    return stacked_env(env_name, num_envs, seeds, device=device, keep_dtype="images")


def _library(module: str, env_name: str) -> Any:
    try:
        return require(module, env_name)
    except ImportError as error:
        raise UsageError(str(error)) from error
