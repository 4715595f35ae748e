"""DDPG as an agent class, with Ornstein-Uhlenbeck noise, a list for memory and halved rewards."""

import random
from copy import deepcopy

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "continuous"
REWARD_SCALE = 0.5


def layers(n_in, n_out):
    return [nn.Linear(n_in, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, n_out)]


class Agent:
    def __init__(self, n_obs, box, gamma):
        self.k, self.gamma, self.tau = box.shape[0], gamma, 0.02
        self.low, self.high = torch.tensor(box.low).float(), torch.tensor(box.high).float()
        self.mu = nn.Sequential(*layers(n_obs, self.k), nn.Tanh())
        self.q = nn.Sequential(*layers(n_obs + self.k, 1))
        self.mu_targ, self.q_targ = deepcopy(self.mu), deepcopy(self.q)
        self.mu_opt = torch.optim.Adam(self.mu.parameters(), lr=5e-4)
        self.q_opt = torch.optim.Adam(self.q.parameters(), lr=2e-3)
        self.memory = []
        self.noise = torch.zeros(self.k)

    def to_env(self, a):
        return self.low + (a + 1) / 2 * (self.high - self.low)

    @torch.no_grad()
    def explore(self, s):
        if len(self.memory) < 400:
            return torch.rand(self.k) * 2 - 1
        self.noise = 0.7 * self.noise + 0.2 * torch.randn(self.k)
        return (self.mu(s) + self.noise).clamp(-1, 1)

    def learn(self):
        s, a, r, s2, d = map(torch.stack, zip(*random.choices(self.memory, k=48), strict=True))
        with torch.no_grad():
            q2 = self.q_targ(torch.cat([s2, self.mu_targ(s2)], 1))
            y = r.unsqueeze(1) + self.gamma * (1 - d.unsqueeze(1)) * q2
        critic_loss = nn.functional.mse_loss(self.q(torch.cat([s, a], 1)), y)
        self.q_opt.zero_grad()
        critic_loss.backward()
        self.q_opt.step()

        actor_loss = -self.q(torch.cat([s, self.mu(s)], 1)).mean()
        self.mu_opt.zero_grad()
        actor_loss.backward()
        self.mu_opt.step()

        self.follow(self.mu, self.mu_targ)
        self.follow(self.q, self.q_targ)

    def follow(self, net, targ):
        for p, p_targ in zip(net.parameters(), targ.parameters(), strict=True):
            p_targ.data.copy_(self.tau * p.data + (1 - self.tau) * p_targ.data)

    @torch.no_grad()
    def act(self, s):
        return self.to_env(self.mu(s))

    @torch.no_grad()
    def value(self, s):
        return self.q(torch.cat([s, self.mu(s)], 1))[:, 0] / REWARD_SCALE


def train(task):
    random.seed(task.seed)
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    agent = Agent(env.observation_space.shape[0], env.action_space, task.gamma)
    total = 0
    while total < task.steps:
        s = torch.tensor(env.reset(seed=None if total else task.seed)[0])
        done = False
        while not done and total < task.steps:
            a = agent.explore(s)
            obs, reward, terminated, truncated, _ = env.step(agent.to_env(a).numpy())
            done = terminated or truncated
            s2 = torch.tensor(obs)
            r = torch.tensor(np.float32(reward * REWARD_SCALE))
            agent.memory.append((s, a, r, s2, torch.tensor(float(terminated))))
            s = s2
            total += 1
            if total >= 300 and total % 3 == 0:
                agent.learn()
    env.close()
    return Learned(act=agent.act, value=agent.value)
