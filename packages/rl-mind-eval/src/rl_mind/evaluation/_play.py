"""Playing one evaluation episode in every copy."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_mind.collectors._episodes import endless_episode
from rl_mind.core._actor import AnyActor
from rl_mind.core._runner import Runner
from rl_mind.env import VecEnvLike


def play_returns(env: VecEnvLike, obs: Tensor, actor: AnyActor[Any], max_steps: int) -> Tensor:
    """The float32 returns `[num_envs]` of the episodes that have just begun with `obs`."""
    runner = Runner(actor, env.num_envs)
    returns = np.zeros(env.num_envs)  # Double precision: long episodes drift in float32.
    playing = np.ones(env.num_envs, dtype=bool)
    for time in range(max_steps):
        step = env.step(runner.act(obs))
        reward = step.reward.numpy(force=True)
        np.add(returns, reward, out=returns, where=playing)
        if np.count_nonzero(np.isfinite(returns)) < len(returns):
            copy = np.flatnonzero(~np.isfinite(returns))[0]
            raise ValueError(
                f"copy {copy} of the environment gave the reward {reward[copy]} at step "
                f"{time + 1} of its evaluation episode. Rewards must be finite."
            )
        playing &= ~np.logical_or(step.terminated.cpu().numpy(), step.truncated.cpu().numpy())
        if not np.count_nonzero(playing):
            return torch.from_numpy(returns.astype(np.float32))
        obs = step.obs
    raise endless_episode(np.flatnonzero(playing).tolist(), max_steps)
