"""Dueling double DQN on four vector copies with next-step resets, a NumPy ring and AdamW."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rl_mind.check import Learned

ACTIONS = "discrete"
CONFIG = {"copies": 4, "size": 50_000, "batch": 64, "lr": 2e-3, "tau": 0.03, "start": 128}


class Dueling(nn.Module):
    def __init__(self, d, n):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(d, 64), nn.ELU(), nn.Linear(64, 64), nn.ELU())
        self.v = nn.Linear(64, 1)
        self.a = nn.Linear(64, n)

    def forward(self, x):
        h = self.body(x)
        adv = self.a(h)
        return self.v(h) + adv - adv.mean(dim=1, keepdim=True)


class Ring:
    def __init__(self, size, d):
        self.fields = {
            "obs": np.zeros((size, d), np.float32),
            "act": np.zeros((size, 1), np.int64),
            "rew": np.zeros((size, 1), np.float32),
            "nxt": np.zeros((size, d), np.float32),
            "end": np.zeros((size, 1), np.float32),
        }
        self.size, self.count = size, 0

    def put(self, **row):
        for name, item in row.items():
            self.fields[name][self.count % self.size] = item
        self.count += 1

    def draw(self, rng, n):
        rows = rng.integers(min(self.count, self.size), size=n)
        return {name: torch.from_numpy(array[rows]) for name, array in self.fields.items()}


def train(task):
    torch.manual_seed(task.seed)
    rng = np.random.default_rng(task.seed)
    copies = CONFIG["copies"]
    envs = gym.make_vec(task.env, copies, vectorization_mode="sync")
    d, n = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
    online, target = Dueling(d, n), Dueling(d, n)
    target.load_state_dict(online.state_dict())
    optimiser = torch.optim.AdamW(online.parameters(), CONFIG["lr"], weight_decay=1e-3)
    ring = Ring(CONFIG["size"], d)

    obs, _ = envs.reset(seed=task.seed)
    resetting = np.zeros(copies, bool)
    rounds = task.steps // copies
    for k in range(rounds):
        epsilon = 0.04 + 0.96 * np.exp(-6 * k / rounds)
        with torch.no_grad():
            greedy = online(torch.from_numpy(obs)).argmax(1).numpy()
        act = np.where(rng.random(copies) < epsilon, rng.integers(n, size=copies), greedy)
        nxt, rew, term, trunc, _ = envs.step(act)
        for i in np.flatnonzero(~resetting):
            ring.put(obs=obs[i], act=act[i], rew=rew[i], nxt=nxt[i], end=term[i])
        obs, resetting = nxt, term | trunc
        if ring.count < CONFIG["start"]:
            continue

        b = ring.draw(rng, CONFIG["batch"])
        with torch.no_grad():
            choice = online(b["nxt"]).argmax(1, keepdim=True)
            later = target(b["nxt"]).gather(1, choice)
            goal = b["rew"] + task.gamma * (1 - b["end"]) * later
        loss = (online(b["obs"]).gather(1, b["act"]) - goal).pow(2).mean()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(online.parameters(), 10.0)
        optimiser.step()
        with torch.no_grad():
            for slow, fast in zip(target.parameters(), online.parameters(), strict=True):
                slow.lerp_(fast, CONFIG["tau"])
    envs.close()

    online.requires_grad_(False)
    return Learned(act=lambda x: online(x).argmax(1), value=lambda x: online(x).amax(1))
