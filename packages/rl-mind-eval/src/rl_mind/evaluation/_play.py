"""Playing one evaluation episode in every copy."""

import math
import warnings

import torch
from torch import Tensor

from rl_mind.core import Action
from rl_mind.env import EnvStep, VecEnvLike
from rl_mind.env_support import endless_episode
from rl_mind.support import AnyActor, ObsT, as_recurrent, first_state


def play_returns(
    env: VecEnvLike[ObsT], obs: ObsT, actor: AnyActor[Action, ObsT], max_steps: int, cut: bool
) -> Tensor:
    """The float32 returns `[num_envs]` of the episodes that have just begun with `obs`.

    An episode that outlasts `max_steps` is an error, or with `cut` counts for its rewards so far.
    """
    actor = as_recurrent(actor)
    state = first_state(actor, env.num_envs)
    returns = [0.0] * env.num_envs  # Python floats, since long episodes would drift in float32.
    playing = list(range(env.num_envs))
    for time in range(1, max_steps + 1):
        action, state = actor.act(obs, state)
        step = env.step(action)
        rewards, ended = step.reward.tolist(), _ended(step)
        for copy in playing:
            returns[copy] += rewards[copy]
            if not math.isfinite(returns[copy]):
                raise ValueError(
                    f"copy {copy} of the environment gave the reward {rewards[copy]} at step "
                    f"{time} of its evaluation episode. Rewards must be finite."
                )
        playing = [copy for copy in playing if not ended[copy]]
        if not playing:
            break
        obs = step.obs
    if playing and not cut:
        raise endless_episode(playing, max_steps)
    if playing:
        warnings.warn(
            f"Evaluation episodes that have not ended after {max_steps:,} steps are cut there. For "
            "another length, make the environment with max_episode_steps=...",
            stacklevel=3,
        )
    return torch.tensor(returns, dtype=torch.float32, device="cpu")


def _ended(step: EnvStep[ObsT]) -> list[bool]:
    if not hasattr(step, "terminated"):  # A user's own step class may have only `done`.
        return step.done.tolist()
    return [any(x) for x in zip(step.terminated.tolist(), step.truncated.tolist(), strict=True)]
