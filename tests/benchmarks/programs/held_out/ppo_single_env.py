"""Discrete PPO on one environment, with lists, hand-written GAE and running observation moments."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from rl_mind.check import Learned

ACTIONS = "discrete"
ROLLOUT, EPOCHS, MINIBATCH, CLIP, LAMBDA = 200, 5, 50, 0.2, 0.95


class Moments:
    def __init__(self, size):
        self.n, self.mean, self.m2 = 0, np.zeros(size), np.zeros(size)

    def see(self, x):
        self.n += 1
        gap = x - self.mean
        self.mean += gap / self.n
        self.m2 += gap * (x - self.mean)

    def __call__(self, x):
        z = (np.asarray(x) - self.mean) / np.sqrt(self.m2 / max(self.n, 1) + 1e-4)
        return torch.tensor(z.clip(-5, 5), dtype=torch.float32)


def head(n_in, n_out):
    return nn.Sequential(
        nn.Linear(n_in, 40), nn.Tanh(), nn.Linear(40, 40), nn.Tanh(), nn.Linear(40, n_out)
    )


def advantages(rewards, values, next_values, terms, dones, gamma):
    out, carry = [], 0.0
    for t in range(len(rewards) - 1, -1, -1):
        delta = rewards[t] + (0.0 if terms[t] else gamma * next_values[t]) - values[t]
        carry = delta + (0.0 if dones[t] else gamma * LAMBDA * carry)
        out.append(carry)
    return torch.tensor(out[::-1], dtype=torch.float32)


def train(task):
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    size = env.observation_space.shape[0]
    actor, critic = head(size, int(env.action_space.n)), head(size, 1)
    opt = torch.optim.Adam(
        [{"params": actor.parameters(), "lr": 8e-4}, {"params": critic.parameters(), "lr": 3e-3}]
    )
    norm = Moments(size)

    obs, _ = env.reset(seed=task.seed)
    for _ in range(task.steps // ROLLOUT):
        steps = []
        for _ in range(ROLLOUT):
            norm.see(obs)
            x = norm(obs)
            with torch.no_grad():
                log_p = actor(x).log_softmax(-1)
            a = torch.multinomial(log_p.exp(), 1).item()
            obs, r, term, trunc, _ = env.step(a)
            steps.append((x, a, log_p[a], float(r), norm(obs), term, term or trunc))
            if term or trunc:
                obs, _ = env.reset()

        xs, acts, old_log_p, rewards, next_xs, terms, dones = zip(*steps, strict=True)
        xs, acts, old_log_p = torch.stack(xs), torch.tensor(acts), torch.stack(old_log_p)
        with torch.no_grad():
            values, next_values = critic(xs)[:, 0], critic(torch.stack(next_xs))[:, 0]
        adv = advantages(rewards, values.tolist(), next_values.tolist(), terms, dones, task.gamma)
        returns = adv + values
        adv = (adv - adv.mean()) / (adv.std() + 1e-8)

        for _ in range(EPOCHS):
            for idx in torch.randperm(ROLLOUT).split(MINIBATCH):
                dist = Categorical(logits=actor(xs[idx]))
                ratio = torch.exp(dist.log_prob(acts[idx]) - old_log_p[idx])
                gain = torch.min(ratio * adv[idx], ratio.clamp(1 - CLIP, 1 + CLIP) * adv[idx])
                error = critic(xs[idx])[:, 0] - returns[idx]
                loss = -gain.mean() + 0.5 * error.pow(2).mean() - 0.01 * dist.entropy().mean()
                opt.zero_grad()
                loss.backward()
                opt.step()
    env.close()

    return Learned(
        act=lambda raw: actor(norm(raw.numpy())).argmax(1),
        value=lambda raw: critic(norm(raw.numpy()))[:, 0].detach(),
    )
