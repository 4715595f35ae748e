"""SAC with a fixed temperature, in plain Gymnasium with torch.distributions.Normal."""

import random
from collections import namedtuple
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributions import Normal

from rl_mind.check import Learned

ACTIONS = "continuous"

Transition = namedtuple("Transition", "state action reward next_state mask")


class GaussianPolicy(nn.Module):
    def __init__(self, state_dim, space):
        super().__init__()
        self.trunk = nn.Sequential(
            nn.Linear(state_dim, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()
        )
        self.mean = nn.Linear(64, space.shape[0])
        self.log_std = nn.Linear(64, space.shape[0])
        self.scale = torch.tensor((space.high - space.low) / 2, dtype=torch.float32)
        self.bias = torch.tensor((space.high + space.low) / 2, dtype=torch.float32)

    def sample(self, state):
        h = self.trunk(state)
        normal = Normal(self.mean(h), self.log_std(h).clamp(-5, 2).exp())
        u = normal.rsample()
        squashed = torch.tanh(u)
        log_prob = normal.log_prob(u) - torch.log(1 - squashed.pow(2) + 1e-6)
        return squashed, log_prob.sum(dim=1, keepdim=True)

    def mode(self, state):
        return torch.tanh(self.mean(self.trunk(state)))

    def rescale(self, squashed):
        return squashed * self.scale + self.bias


class QNetwork(nn.Module):
    def __init__(self, n_inputs):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(n_inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
        )

    def forward(self, state, action):
        return self.layers(torch.cat([state, action], dim=1))


def min_q(pair, state, action):
    return torch.min(pair[0](state, action), pair[1](state, action))


def train(task, alpha=0.1, tau=0.03, lr=2e-3, batch_size=96, warmup=400):
    random.seed(task.seed)
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    space = env.action_space
    state_dim, action_dim = env.observation_space.shape[0], space.shape[0]
    policy = GaussianPolicy(state_dim, space)
    critics = nn.ModuleList(QNetwork(state_dim + action_dim) for _ in range(2))
    targets = deepcopy(critics)
    policy_optim = torch.optim.Adam(policy.parameters(), lr=lr)
    critic_optim = torch.optim.Adam(critics.parameters(), lr=lr)
    buffer = []

    def update_parameters():
        rows = zip(*random.choices(buffer, k=batch_size), strict=True)
        b = Transition(*(torch.tensor(np.array(x), dtype=torch.float32) for x in rows))
        with torch.no_grad():
            next_action, next_log_pi = policy.sample(b.next_state)
            soft_value = min_q(targets, b.next_state, next_action) - alpha * next_log_pi
            y = b.reward[:, None] + b.mask[:, None] * task.gamma * soft_value
        critic_loss = sum(F.mse_loss(critic(b.state, b.action), y) for critic in critics)
        critic_optim.zero_grad()
        critic_loss.backward()
        critic_optim.step()

        new_action, log_pi = policy.sample(b.state)
        policy_loss = (alpha * log_pi - min_q(critics, b.state, new_action)).mean()
        policy_optim.zero_grad()
        policy_loss.backward()
        policy_optim.step()
        for old, new in zip(targets.parameters(), critics.parameters(), strict=True):
            old.data.copy_(old.data * (1 - tau) + new.data * tau)

    state, _ = env.reset(seed=task.seed)
    for step in range(task.steps):
        if step < warmup:
            action = torch.empty(action_dim).uniform_(-1, 1)
        else:
            with torch.no_grad():
                action = policy.sample(torch.tensor(state).unsqueeze(0))[0][0]
        env_action = policy.rescale(action).numpy().clip(space.low, space.high)
        next_state, reward, terminated, truncated, _ = env.step(env_action)
        mask = 0.0 if terminated else 1.0
        buffer.append(Transition(state, action.numpy(), reward, next_state, mask))
        state = env.reset()[0] if terminated or truncated else next_state
        if step >= warmup and step % 2 == 0:
            update_parameters()
    env.close()

    return Learned(
        act=lambda obs: policy.rescale(policy.mode(obs)).detach(),
        value=lambda obs: min_q(critics, obs, policy.mode(obs))[:, 0].detach(),
    )
