"""One real environment that starts a new episode when one ends."""

import copy
from typing import Any

import numpy as np

from rl_mind.env._backends._layout import snapshot
from rl_mind.env._backends._protocol import Info
from rl_mind.env._recipe import Env


class AutoResetEnv:
    """After `reset` or `step`, `obs`, `next_obs` and `info` hold the outcome."""

    def __init__(self, env: Env, same_step_reset: bool) -> None:
        self.env = env
        self.same_step_reset = same_step_reset
        self.awaiting_reset = False
        self.obs: Any = None
        self.next_obs: Any = None
        self.info: Info = {}

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        obs, self.info = self.env.reset(seed=seed, options=options)
        self.obs = self.next_obs = snapshot(obs)
        self.awaiting_reset = False

    def step(self, action: object) -> tuple[float, bool, bool]:
        """Take an `action` that nobody else changes; return the reward and the two flags."""
        if self.awaiting_reset:
            self.reset()
            return 0.0, False, False
        reward, terminated, truncated = self._step_env(action)
        if (terminated or truncated) and self.same_step_reset:
            ending = {"final_obs": self.obs, "final_info": copy.copy(self.info)}
            self.reset()
            self.next_obs, self.info = ending["final_obs"], ending | self.info
        else:
            self.awaiting_reset = terminated or truncated
        return reward, terminated, truncated

    def _step_env(self, action: object) -> tuple[float, bool, bool]:
        obs, reward, terminated, truncated, self.info = self.env.step(snapshot(action))
        self.obs = self.next_obs = snapshot(obs)
        reward = reward.item() if isinstance(reward, np.ndarray) else float(reward)
        return reward, bool(terminated), bool(truncated)
