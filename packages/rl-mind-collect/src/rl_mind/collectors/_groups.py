"""Starting several episodes alike, by resetting their environments with one seed."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from rl_mind._shared_core import Tree, named_tensors
from rl_mind.data import Episode
from rl_mind.env import VecEnv, VecEnvLike

Episodes = list[Episode[Any, Any]]


def in_groups(
    env: VecEnvLike[Tree], play: Callable[[int], Episodes], n_episodes: int, group: int, steps: int
) -> Episodes:
    """Episodes from `play`, which resets `env`. Each `group` in a row have the same start.

    The seeds follow from the environment's own and from `steps`, which a checkpoint holds.
    """
    if n_episodes % group:
        raise ValueError(f"n_episodes must be a multiple of group={group}, got {n_episodes}")
    if not isinstance(env, VecEnv):
        raise TypeError(f"groups need a VecEnv, to seed its resets; got {type(env).__name__}")
    known = [seed for seed in env._seeds if seed is not None]
    generator = np.random.default_rng([steps, *known] if known else None)
    seeds = generator.integers(2**31, size=n_episodes // group).repeat(group)
    episodes: Episodes = []
    try:
        while left := n_episodes - len(episodes):  # In rounds, since a reset starts them all.
            _seed_next_reset(env, np.resize(seeds[-left:], env.num_envs))
            episodes += play(min(left, env.num_envs))
    except gym.error.Error as error:
        if env.backend == "native" and not env._seeded:  # Its reset has failed.
            error.add_note("Groups need a seed for each environment: use VecEnv(env_id, num_envs).")
        raise
    finally:  # The next reset seeds them apart again, or they would go on drawing alike.
        _seed_next_reset(env, generator.integers(2**31, size=env.num_envs))
    _check_starts(episodes, group)
    return episodes


def _seed_next_reset(env: VecEnv[Tree], seeds: np.ndarray[Any, Any]) -> None:
    env._seeds, env._seeded = seeds.tolist(), False


def _check_starts(episodes: Episodes, group: int) -> None:
    for parts in zip(*(named_tensors(x.obs, "obs") for x in episodes), strict=True):
        starts = torch.stack([part[0] for _, part in parts]).unflatten(0, (-1, group)).float()
        if not torch.allclose(starts, starts[:, :1], atol=1e-5, equal_nan=True):
            raise RuntimeError(
                f"resets with one seed gave different values of {parts[0][0]}, so a group has no "
                "common start. The environment must call super().reset(seed=seed), draw only from "
                "np_random, and keep nothing from earlier episodes (as NormalizeObservation does)."
            )
