"""Continuous REINFORCE on batches of whole episodes, with standardised returns as weights."""

import gymnasium as gym
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "continuous"

MIN_EPISODES = 4
MIN_STEPS = 40


class Controller(nn.Module):
    def __init__(self, obs_space, action_space):
        super().__init__()
        size = action_space.shape[0]
        self.mean = nn.Sequential(nn.Linear(obs_space.shape[0], 32), nn.ELU(), nn.Linear(32, size))
        self.log_sigma = nn.Parameter(torch.full((size,), -0.7))
        self.low = torch.tensor(action_space.low, dtype=torch.float32)
        self.high = torch.tensor(action_space.high, dtype=torch.float32)

    def forward(self, obs):
        gaussian = torch.distributions.Normal(self.mean(obs), self.log_sigma.clamp(min=-3).exp())
        draw = gaussian.sample()
        return self.bounded(draw.detach()), gaussian.log_prob(draw).sum()

    def bounded(self, draw):
        return torch.lerp(self.low, self.high, (torch.tanh(draw) + 1) / 2)


def play(env, controller, budget):
    """One episode's log-probabilities and rewards, or None if the budget runs out first."""
    obs, _ = env.reset()
    log_probs, rewards = [], []
    for _ in range(budget):
        action, log_prob = controller(torch.tensor(obs))
        obs, reward, terminated, truncated, _ = env.step(action.numpy())
        log_probs.append(log_prob)
        rewards.append(float(reward))
        if terminated or truncated:
            return log_probs, rewards
    return None


def discount(rewards, gamma):
    out = list(rewards)
    for t in range(len(out) - 2, -1, -1):
        out[t] += gamma * out[t + 1]
    return out


def train(task):
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    env.reset(seed=task.seed)
    controller = Controller(env.observation_space, env.action_space)
    optimiser = torch.optim.Adam(controller.parameters(), lr=0.01)

    used, episodes = 0, 0
    batch_log_probs, batch_returns = [], []
    while episode := play(env, controller, task.steps - used):
        log_probs, rewards = episode
        used += len(rewards)
        episodes += 1
        batch_log_probs += log_probs
        batch_returns += discount(rewards, task.gamma)
        if episodes < MIN_EPISODES or len(batch_returns) < MIN_STEPS:
            continue

        weights = torch.tensor(batch_returns)
        weights = (weights - weights.mean()) / (weights.std() + 1e-6)
        objective = (torch.stack(batch_log_probs) * weights).mean()
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - 0.9 * used / task.steps)
        optimiser.zero_grad()
        (-objective).backward()
        optimiser.step()
        batch_log_probs, batch_returns, episodes = [], [], 0
    env.close()

    return Learned(act=lambda obs: controller.bounded(controller.mean(obs)).detach())
