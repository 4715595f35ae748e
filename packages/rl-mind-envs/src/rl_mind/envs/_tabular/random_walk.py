"""The random walk of Sutton and Barto's Example 6.2."""

from typing import Any

import gymnasium as gym
import numpy as np

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._checks import checked_float, refuse_rendering


class RandomWalkEnv(gym.Env[int, int]):
    """A walk that starts in the middle of a row, and steps left or right with equal chances.

    - Actions, `Discrete(1)`: there is nothing to choose, so the task is to predict the return.
    - Observation: the state, from 1 to `length`. The ends, 0 and `length + 1`, terminate.
    - Reward: 1 on reaching the right end, `left_reward` on reaching the left, and otherwise 0.

    Args:
        length: The number of states between the ends. Example 7.1 has 19.
        left_reward: Example 7.1 has -1.
        render_mode: Only None, as there is no picture.
    """

    s: int | None = None

    def __init__(self, length: int = 5, left_reward: float = 0.0, render_mode: None = None) -> None:
        refuse_rendering(render_mode)
        end = checked_int("length", length, 1, 100_000) + 1
        pays = {0: checked_float("left_reward", left_reward), end: 1.0}
        states: gym.Space[Any] = gym.spaces.Discrete(end + 1)
        actions: gym.Space[Any] = gym.spaces.Discrete(1)
        self.observation_space, self.action_space = states, actions
        self.P = {s: {0: [(1.0, s, 0.0, True)]} for s in pays}
        for s in range(1, end):
            self.P[s] = {0: [(0.5, to, pays.get(to, 0.0), to in pays) for to in (s - 1, s + 1)]}
        self.initial_state_distrib = (np.arange(end + 1) == end // 2).astype(np.float64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Start in the middle."""
        super().reset(seed=seed)
        self.np_random.random()  # As FrozenLake does, so that one batched simulator serves both.
        self.s = int(self.initial_state_distrib.argmax())
        return self.s, {"prob": 1.0}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Step left or right. The only action is 0."""
        if self.s is None:
            raise gym.error.ResetNeeded("step() needs an episode: call reset() first")
        if np.ndim(action) or action != 0:
            raise ValueError(f"the random walk's only action is 0, got {action!r}")
        outcomes = self.P[self.s][0]
        chance, self.s, reward, ends = outcomes[int(self.np_random.random() * len(outcomes))]
        return self.s, reward, ends, False, {"prob": chance}
