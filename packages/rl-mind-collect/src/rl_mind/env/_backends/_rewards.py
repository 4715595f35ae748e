"""Refusing a reward for each agent, which a multi-agent environment gives."""

import traceback
from typing import Any

import numpy as np

from rl_mind.env._observations import SpaceError
from rl_mind.env._recipe import GymVectorEnv


def one_reward(reward: Any) -> float:
    """One environment's reward, as a number."""
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise _refusal(f"{reward!r:.80}") from None


def check_one_each(rewards: object) -> None:
    """Refuse anything but an array `[B]` of numbers."""
    if not isinstance(rewards, np.ndarray) or rewards.ndim != 1 or rewards.dtype.hasobject:
        raise _refusal(f"the batch {rewards!r:.80}")


def checked_step(envs: GymVectorEnv, actions: object) -> tuple[Any, ...]:
    """`envs.step(actions)`, which must give one reward for each environment."""
    try:
        outputs = envs.step(actions)
    except (TypeError, ValueError) as error:
        # Gymnasium's own vector environments fail first, where they fill their array of rewards.
        place = traceback.extract_tb(error.__traceback__)[-1]
        if place.filename.endswith("sync_vector_env.py") and "rewards" in (place.line or ""):
            raise _refusal("something else") from error
        raise
    check_one_each(np.asarray(outputs[1]))
    return outputs


def _refusal(got: str) -> SpaceError:
    return SpaceError(
        f"a step must give one number as each environment's reward, but got {got}. rl-mind trains "
        "one agent, and takes no reward for each agent or objective. In a wrapper, return one "
        "agent's reward and play the others' moves, or add the rewards up."
    )
