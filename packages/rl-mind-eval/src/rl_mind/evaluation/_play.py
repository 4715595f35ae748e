"""Playing one evaluation episode in every copy."""

import math
from typing import Any

import torch
from torch import Tensor

from rl_mind.collectors._episodes import endless_episode
from rl_mind.core._actor import AnyActor
from rl_mind.core._runner import Runner
from rl_mind.env import VecEnvLike


def play_returns(env: VecEnvLike, obs: Tensor, actor: AnyActor[Any], max_steps: int) -> Tensor:
    """The float32 returns `[num_envs]` of the episodes that have just begun with `obs`."""
    runner = Runner(actor, env.num_envs)
    # Python floats: long episodes would drift in float32, and NumPy is slower on a few copies.
    returns = [0.0] * env.num_envs
    playing = list(range(env.num_envs))
    for time in range(max_steps):
        step = env.step(runner.act(obs))
        rewards = step.reward.tolist()
        for copy in playing:
            returns[copy] += rewards[copy]
        if not all(map(math.isfinite, returns)):
            copy = [*map(math.isfinite, returns)].index(False)
            raise ValueError(
                f"copy {copy} of the environment gave the reward {rewards[copy]} at step "
                f"{time + 1} of its evaluation episode. Rewards must be finite."
            )
        if hasattr(step, "terminated"):
            terminated, truncated = step.terminated.tolist(), step.truncated.tolist()
        else:  # A user's own step class may give only `done`.
            terminated = truncated = step.done.tolist()
        playing = [copy for copy in playing if not (terminated[copy] or truncated[copy])]
        if not playing:
            return torch.tensor(returns, dtype=torch.float32, device="cpu")
        obs = step.obs
    raise endless_episode(playing, max_steps)
