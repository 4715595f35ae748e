"""Discrete REINFORCE: one update per episode, from a list of log-probabilities."""

import gymnasium as gym
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Categorical

from rl_mind.check import Learned

ACTIONS = "discrete"


class Policy(nn.Module):
    def __init__(self, n_observations, n_actions):
        super().__init__()
        self.hidden = nn.Linear(n_observations, 32)
        self.scores = nn.Linear(32, n_actions)

    def forward(self, x):
        return F.softmax(self.scores(torch.tanh(self.hidden(x))), dim=1)


def select_action(policy, state):
    m = Categorical(policy(torch.tensor(state).unsqueeze(0)))
    action = m.sample()
    return action.item(), m.log_prob(action)


def rewards_to_go(rewards, gamma):
    returns = []
    g = 0.0
    for r in reversed(rewards):
        g = r + gamma * g
        returns.insert(0, g)
    return torch.tensor(returns)


def train(task):
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    policy = Policy(env.observation_space.shape[0], int(env.action_space.n))
    optimizer = torch.optim.Adam(policy.parameters(), lr=3e-3)
    baseline = 0.0  # A moving average of earlier episodes' returns.
    log_probs, rewards = [], []

    state, _ = env.reset(seed=task.seed)
    for _ in range(task.steps):
        action, log_prob = select_action(policy, state)
        state, reward, terminated, truncated, _ = env.step(action)
        log_probs.append(log_prob)
        rewards.append(float(reward))
        if not (terminated or truncated):
            continue

        returns = rewards_to_go(rewards, task.gamma)
        loss = -(torch.cat(log_probs) * (returns - baseline)).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        baseline += 0.1 * (returns.mean().item() - baseline)
        log_probs, rewards = [], []
        state, _ = env.reset()
    env.close()

    def act(obs):
        with torch.no_grad():
            return policy(obs).argmax(dim=1)

    return Learned(act=act)
