"""Continuous PPO on one environment, with a Gaussian policy and separate optimisers."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Normal

from rl_mind.check import Learned

ACTIONS = "continuous"


def two_layers(n_in, n_out):
    return nn.Sequential(
        nn.Linear(n_in, 48), nn.Tanh(), nn.Linear(48, 48), nn.Tanh(), nn.Linear(48, n_out)
    )


class PPO:
    horizon = 200
    epochs = 6
    minibatch = 50
    lam = 0.9
    eps_clip = 0.2

    def __init__(self, obs_dim, act_dim, gamma):
        self.gamma = gamma
        self.mu = two_layers(obs_dim, act_dim)
        self.log_std = nn.Parameter(torch.full((act_dim,), -0.5))
        self.vf = two_layers(obs_dim, 1)
        self.pi_optim = torch.optim.Adam([*self.mu.parameters(), self.log_std], lr=1e-3)
        self.vf_optim = torch.optim.Adam(self.vf.parameters(), lr=3e-3)

    def dist(self, s):
        return Normal(self.mu(s), self.log_std.clamp(-4, 1).exp())

    def log_prob(self, s, a):
        return self.dist(s).log_prob(a).sum(-1)

    @torch.no_grad()
    def value(self, s):
        return self.vf(s)[:, 0]

    def advantages(self, data):
        td_target = data["r"] + self.gamma * self.value(data["s_next"]) * (1 - data["dead"])
        deltas = (td_target - self.value(data["s"])).tolist()
        result, running = [], 0.0
        for delta, ended in zip(deltas[::-1], data["ended"].tolist()[::-1], strict=True):
            if ended:
                running = 0.0
            running = delta + self.gamma * self.lam * running
            result.append(running)
        return torch.tensor(result[::-1])

    def update(self, memory):
        data = {key: torch.tensor(np.array(x), dtype=torch.float32) for key, x in memory.items()}
        adv = self.advantages(data)
        returns = adv + self.value(data["s"])
        adv = (adv - adv.mean()) / (adv.std() + 1e-6)
        for _ in range(self.epochs):
            for idx in torch.randperm(len(adv)).split(self.minibatch):
                new_logp = self.log_prob(data["s"][idx], data["a"][idx])
                ratio = torch.exp(new_logp - data["logp"][idx])
                surr1 = ratio * adv[idx]
                surr2 = torch.clamp(ratio, 1 - self.eps_clip, 1 + self.eps_clip) * adv[idx]
                pi_loss = -torch.min(surr1, surr2).mean()
                self.pi_optim.zero_grad()
                pi_loss.backward()
                self.pi_optim.step()

                vf_loss = nn.functional.mse_loss(self.vf(data["s"][idx])[:, 0], returns[idx])
                self.vf_optim.zero_grad()
                vf_loss.backward()
                self.vf_optim.step()


def train(task):
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    low = torch.tensor(env.action_space.low, dtype=torch.float32)
    high = torch.tensor(env.action_space.high, dtype=torch.float32)
    agent = PPO(env.observation_space.shape[0], len(low), task.gamma)

    def adapt(a):
        return ((high + low) / 2 + a * (high - low) / 2).clamp(low, high)

    s, _ = env.reset(seed=task.seed)
    for _ in range(task.steps // agent.horizon):
        memory = defaultdict(list)
        for _ in range(agent.horizon):
            with torch.no_grad():
                a = agent.dist(torch.tensor(s)).sample()
                logp = agent.log_prob(torch.tensor(s), a)
            s_next, r, terminated, truncated, _ = env.step(adapt(a).numpy())
            memory["s"].append(s)
            memory["a"].append(a.numpy())
            memory["logp"].append(logp.numpy())
            memory["r"].append(r)
            memory["s_next"].append(s_next)
            memory["dead"].append(terminated)
            memory["ended"].append(terminated or truncated)
            s = s_next
            if terminated or truncated:
                s, _ = env.reset()
        agent.update(memory)
    env.close()
    return Learned(act=lambda obs: adapt(agent.mu(obs)).detach(), value=agent.value)
