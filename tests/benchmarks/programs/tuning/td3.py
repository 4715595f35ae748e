"""TD3 that works in [-1, 1] and rescales actions only when they leave for the environment."""

import copy

import gymnasium as gym
import torch
import torch.nn.functional as F
from torch import nn

from rl_mind.check import Learned

ACTIONS = "continuous"

START_STEPS = 500
BATCH = 100
TAU = 0.03
POLICY_DELAY = 2


def mlp(n_in, n_out, *tail):
    return nn.Sequential(
        nn.Linear(n_in, 64), nn.ReLU(), nn.Linear(64, 48), nn.ReLU(), nn.Linear(48, n_out), *tail
    )


class TwinQ(nn.Module):
    def __init__(self, n_in):
        super().__init__()
        self.q1, self.q2 = mlp(n_in, 1), mlp(n_in, 1)

    def forward(self, o, a):
        x = torch.cat([o, a], -1)
        return self.q1(x).squeeze(-1), self.q2(x).squeeze(-1)


@torch.no_grad()
def polyak(source, target):
    for p, p_targ in zip(source.parameters(), target.parameters(), strict=True):
        p_targ.mul_(1 - TAU).add_(TAU * p)


def train(task):
    torch.manual_seed(task.seed)
    env = gym.make(task.env)
    d, k = env.observation_space.shape[0], env.action_space.shape[0]
    low = torch.tensor(env.action_space.low, dtype=torch.float32)
    high = torch.tensor(env.action_space.high, dtype=torch.float32)

    def to_env(a):
        return torch.clamp(low + (a + 1) / 2 * (high - low), low, high)

    pi, q = mlp(d, k, nn.Tanh()), TwinQ(d + k)
    pi_targ, q_targ = copy.deepcopy(pi), copy.deepcopy(q)
    pi_opt = torch.optim.Adam(pi.parameters(), lr=1e-3)
    q_opt = torch.optim.Adam(q.parameters(), lr=2e-3)
    obs_buf, obs2_buf = torch.zeros(task.steps, d), torch.zeros(task.steps, d)
    act_buf = torch.zeros(task.steps, k)
    rew_buf, done_buf = torch.zeros(task.steps), torch.zeros(task.steps)

    obs, _ = env.reset(seed=task.seed)
    for t in range(task.steps):
        obs_buf[t] = torch.tensor(obs)
        if t < START_STEPS:
            action = 2 * torch.rand(k) - 1
        else:
            with torch.no_grad():
                action = (pi(obs_buf[t]) + 0.2 * torch.randn(k)).clamp(-1, 1)
        obs, reward, terminated, truncated, _ = env.step(to_env(action).numpy())
        act_buf[t] = action
        rew_buf[t] = float(reward)
        done_buf[t] = float(terminated)
        obs2_buf[t] = torch.tensor(obs)
        if terminated or truncated:
            obs, _ = env.reset()
        if t < START_STEPS:
            continue

        idx = torch.randint(t + 1, (BATCH,))
        o, a, r, o2, done = obs_buf[idx], act_buf[idx], rew_buf[idx], obs2_buf[idx], done_buf[idx]
        with torch.no_grad():
            smoothing = (0.1 * torch.randn_like(a)).clamp(-0.25, 0.25)
            a2 = (pi_targ(o2) + smoothing).clamp(-1, 1)
            backup = r + task.gamma * (1 - done) * torch.min(*q_targ(o2, a2))
        q1, q2 = q(o, a)
        q_opt.zero_grad()
        (F.mse_loss(q1, backup) + F.mse_loss(q2, backup)).backward()
        q_opt.step()

        if t % POLICY_DELAY == 0:
            pi_loss = -q(o, pi(o))[0].mean()
            pi_opt.zero_grad()
            pi_loss.backward()
            pi_opt.step()
            polyak(pi, pi_targ)
            polyak(q, q_targ)
    env.close()

    return Learned(
        act=lambda x: to_env(pi(x)).detach(),
        value=lambda x: torch.min(*q(x, pi(x))).detach(),
    )
