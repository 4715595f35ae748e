"""Dueling double DQN on a Gymnasium vector environment with next-step autoreset."""

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from rl_mind.check import Learned

ACTIONS = "discrete"


class DuelingNet(nn.Module):
    def __init__(self, obs_dim, n_actions):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(obs_dim, 96), nn.ReLU(), nn.Linear(96, 96), nn.ReLU())
        self.v = nn.Linear(96, 1)
        self.a = nn.Linear(96, n_actions)

    def forward(self, x):
        features = self.body(x)
        advantage = self.a(features)
        return self.v(features) + advantage - advantage.mean(dim=1, keepdim=True)


class Replay:
    def __init__(self, capacity, obs_dim):
        self.obs = np.zeros((capacity, obs_dim), np.float32)
        self.action = np.zeros((capacity, 1), np.int64)
        self.reward = np.zeros((capacity, 1), np.float32)
        self.next_obs = np.zeros((capacity, obs_dim), np.float32)
        self.terminal = np.zeros((capacity, 1), np.float32)
        self.columns = (self.obs, self.action, self.reward, self.next_obs, self.terminal)
        self.capacity = capacity
        self.added = 0

    def add(self, *row):
        for column, item in zip(self.columns, row, strict=True):
            column[self.added % self.capacity] = item
        self.added += 1

    def sample(self, rng, size):
        rows = rng.integers(min(self.added, self.capacity), size=size)
        return [torch.from_numpy(column[rows]) for column in self.columns]


def train(task, num_envs=4, tau=0.03, warmup=256):
    torch.manual_seed(task.seed)
    rng = np.random.default_rng(task.seed)
    envs = gym.vector.SyncVectorEnv([lambda: gym.make(task.env)] * num_envs)
    obs_dim = envs.single_observation_space.shape[0]
    n_actions = int(envs.single_action_space.n)
    online = DuelingNet(obs_dim, n_actions)
    target = DuelingNet(obs_dim, n_actions)
    target.load_state_dict(online.state_dict())
    opt = torch.optim.AdamW(online.parameters(), lr=1.5e-3, weight_decay=1e-4)
    replay = Replay(50_000, obs_dim)

    @torch.no_grad()
    def greedy(x):
        return online(x).argmax(1)

    def explore(x, eps):
        guesses = rng.integers(n_actions, size=len(x))
        return np.where(rng.random(len(x)) < eps, guesses, greedy(torch.as_tensor(x)).numpy())

    def update():
        s, a, r, s2, terminal = replay.sample(rng, 128)
        with torch.no_grad():
            best = online(s2).argmax(1, keepdim=True)
            y = r + task.gamma * (1 - terminal) * target(s2).gather(1, best)
        loss = F.smooth_l1_loss(online(s).gather(1, a), y, beta=5.0)
        opt.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(online.parameters(), 10.0)
        opt.step()
        with torch.no_grad():
            for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
                slow.lerp_(fast, tau)

    obs, _ = envs.reset(seed=task.seed)
    resetting = np.zeros(num_envs, dtype=bool)
    while replay.added < task.steps:
        eps = 0.05 + 0.95 * np.exp(-6 * replay.added / task.steps)
        actions = explore(obs, eps)
        next_obs, rewards, terminated, truncated, _ = envs.step(actions)
        for i in range(num_envs):
            if not resetting[i]:
                replay.add(obs[i], actions[i], rewards[i], next_obs[i], terminated[i])
        resetting = terminated | truncated
        obs = next_obs
        if replay.added >= warmup:
            update()
    envs.close()
    return Learned(act=greedy, value=lambda x: online(x).amax(1).detach())
