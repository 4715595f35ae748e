"""Tiny environments and actors whose right answers are known."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rl_mind.core import Action, Actor, RecurrentActor, StochasticAction
from rl_mind.env import EnvStep


class Counter(gym.Env):
    """Counts its steps in one reused array, and multiplies its action by 10 in place."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, length=3, reward=1.0):
        self.length, self.reward = length, reward
        self.count = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count[:] = 0
        return self.count, {}

    def step(self, action):
        action *= 10
        self.count += 1
        return self.count, self.reward, bool(self.count[0] == self.length), False, {}


class Dice(gym.Env):
    """Ends at random, in either way or both. Observes (steps so far, a random number)."""

    observation_space = spaces.Box(0, np.inf, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0, self.np_random.random()]), {"began": True}

    def step(self, action):
        self.time += 1
        terminated, truncated = (self.np_random.random(2) < 0.15).tolist()
        obs = np.float32([self.time, self.np_random.random()])
        return obs, float(obs[1] + action), terminated, truncated, {"time": self.time}


class Mirror(gym.Env):
    """Observes the action that it was given, in any space."""

    def __init__(self, space):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.action_space.seed(0)
        self.time = 0
        return self.action_space.sample(), {}

    def step(self, action):
        assert action in self.action_space
        self.action, self.time = action, self.time + 1
        return action, 0.0, self.time == 3, False, {}


class OwnCounter:
    """A user's own vector environment, which reuses its tensors and changes its actions."""

    num_envs, same_step_reset = 1, True

    def __init__(self):
        self.obs, self.next_obs = torch.zeros(2, 1, 1)
        self.reward, self.ended = torch.zeros(1), torch.zeros(1, dtype=torch.bool)

    def reset(self):
        return self.obs.zero_()

    def step(self, actions):
        actions *= 10
        self.next_obs.copy_(self.obs + 1)
        self.reward.copy_(self.next_obs[0])
        self.ended.copy_(self.next_obs[0] == 3)
        self.obs.copy_(self.next_obs % 3)
        return EnvStep(self.obs, self.next_obs, self.reward, self.ended, torch.tensor([False]))


class Constant(Actor):
    def __init__(self, *value):
        super().__init__()
        self.value = torch.tensor(value if isinstance(value[0], float) else value[0])

    def forward(self, obs):
        return Action(self.value.expand(len(obs), *self.value.shape).clone())


class Threshold(Actor):
    """A deterministic actor for `Dice`."""

    def forward(self, obs):
        return StochasticAction((obs[:, 1] > 0.5).long(), -obs[:, 1])


class StepCounter(RecurrentActor):
    """Counts its steps in place, and records the count that it was given as `log_prob`."""

    def initial_state(self, batch_size):
        return Action(torch.full((batch_size,), 100.0))

    def forward(self, obs, state):
        action = StochasticAction(state.value.long() % 2, state.value - 100)
        state.value.add_(1)
        return action, state
