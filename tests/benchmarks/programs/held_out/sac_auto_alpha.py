"""SAC with a learned temperature, on one environment and one wide NumPy array for replay."""

import copy
import math

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "continuous"


def mlp(i, o):
    return nn.Sequential(
        nn.Linear(i, 64), nn.ReLU(), nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, o)
    )


class Twin(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.one, self.two = mlp(n, 1), mlp(n, 1)

    def forward(self, o, a):
        x = torch.cat((o, a), 1)
        return self.one(x), self.two(x)


def sample(pi, o):
    mean, log_std = pi(o).chunk(2, dim=1)
    normal = torch.distributions.Normal(mean, log_std.clamp(-5, 1).exp(), validate_args=False)
    u = normal.rsample()
    a = torch.tanh(u)
    logp = normal.log_prob(u) - torch.log(1 - a.pow(2) + 1e-6)
    return a, logp.sum(1, keepdim=True)


def train(task):
    torch.manual_seed(task.seed)
    rng = np.random.default_rng(task.seed)
    env = gym.make(task.env)
    d, k = env.observation_space.shape[0], env.action_space.shape[0]
    centre = (env.action_space.high + env.action_space.low) / 2
    radius = (env.action_space.high - env.action_space.low) / 2
    pi, qs = mlp(d, 2 * k), Twin(d + k)
    qs_old = copy.deepcopy(qs)
    log_alpha = torch.tensor(math.log(0.1), requires_grad=True)
    pi_opt = torch.optim.Adam([*pi.parameters(), log_alpha], lr=2e-3)
    q_opt = torch.optim.Adam(qs.parameters(), lr=3e-3)
    table = np.zeros((min(task.steps, 60_000), 2 * d + k + 2), dtype=np.float32)

    def update(rows):
        o, a, r, o2, dead = torch.from_numpy(rows).split([d, k, 1, d, 1], dim=1)
        alpha = log_alpha.exp().item()
        with torch.no_grad():
            a2, logp2 = sample(pi, o2)
            soft = torch.min(*qs_old(o2, a2)) - alpha * logp2
            backup = r + task.gamma * (1 - dead) * soft
        q_loss = sum(((q - backup) ** 2).mean() for q in qs(o, a))
        q_opt.zero_grad()
        q_loss.backward()
        q_opt.step()

        fresh, logp = sample(pi, o)
        pi_loss = (alpha * logp - torch.min(*qs(o, fresh))).mean()
        alpha_loss = -log_alpha * (logp.detach() - k).mean()
        pi_opt.zero_grad()
        (pi_loss + alpha_loss).backward()
        pi_opt.step()
        for old, new in zip(qs_old.parameters(), qs.parameters(), strict=True):
            old.data.mul_(0.97).add_(0.03 * new.data)

    obs, _ = env.reset(seed=task.seed)
    for step in range(task.steps):
        if step < 300:
            unit = rng.uniform(-1, 1, k).astype(np.float32)
        else:
            with torch.no_grad():
                unit = sample(pi, torch.tensor(obs)[None])[0][0].numpy()
        action = centre + radius * unit
        next_obs, reward, terminated, truncated, _ = env.step(action)
        table[step % len(table)] = np.hstack([obs, unit, reward, next_obs, terminated])
        obs = env.reset()[0] if terminated or truncated else next_obs
        if step >= 300 and step % 4 == 0:
            update(table[rng.integers(min(step + 1, len(table)), size=96)])
    env.close()

    @torch.no_grad()
    def act(x):
        return torch.tensor(centre) + torch.tensor(radius) * pi(x)[:, :k].tanh()

    @torch.no_grad()
    def value(x):
        return torch.min(*qs(x, pi(x)[:, :k].tanh())).flatten()

    return Learned(act=act, value=value)
