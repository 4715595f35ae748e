"""Synchronous A2C on a batch of environments."""

import argparse
import logging
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from tqdm import trange

log = logging.getLogger("a2c")


class Model(nn.Module):
    def __init__(self, n_obs, n_act, hidden=64):
        super().__init__()

        def head(n_out):
            return nn.Sequential(
                nn.Linear(n_obs, hidden),
                nn.Tanh(),
                nn.Linear(hidden, hidden),
                nn.Tanh(),
                nn.Linear(hidden, n_out),
            )

        self.mu = head(n_act)
        self.vf = head(1)
        self.log_sigma = nn.Parameter(torch.zeros(n_act))

    def forward(self, obs):
        obs = torch.as_tensor(obs, dtype=torch.float32)
        normal = torch.distributions.Normal(self.mu(obs), self.log_sigma.exp())
        return torch.distributions.Independent(normal, 1), self.vf(obs).squeeze(-1)


class Trainer:
    def __init__(self, opt):
        self.opt = opt
        self.envs = gym.vector.SyncVectorEnv(
            [lambda: gym.make(opt.env) for _ in range(opt.workers)]
        )
        self.space = self.envs.single_action_space
        self.model = Model(self.envs.single_observation_space.shape[0], self.space.shape[0])
        self.optim = torch.optim.RMSprop(self.model.parameters(), opt.lr, alpha=0.99, eps=1e-5)
        self.obs, _ = self.envs.reset(seed=opt.seed)
        self.ended = np.zeros(opt.workers, dtype=bool)
        self.running = np.zeros(opt.workers)
        self.recent = deque(maxlen=50)

    def rollout(self):
        steps = []
        for _ in range(self.opt.n_steps):
            pi, value = self.model(self.obs)
            action = pi.sample()
            valid = ~self.ended  # the step after an episode's end only resets that worker
            clipped = np.clip(action.numpy(), self.space.low, self.space.high)
            self.obs, reward, terminated, truncated, _ = self.envs.step(clipped)
            self.ended = terminated | truncated

            self.running += reward
            self.recent.extend(self.running[self.ended])
            self.running[self.ended] = 0

            extra = torch.tensor(
                np.array([reward, terminated, self.ended, valid]), dtype=torch.float32
            )
            steps.append((pi.log_prob(action), pi.entropy(), value, *extra))
        return map(torch.stack, zip(*steps))

    def update(self):
        logp, entropy, values, rewards, terminal, ended, valid = self.rollout()
        with torch.no_grad():
            next_values = torch.cat([values[1:], self.model(self.obs)[1][None]])
            returns = torch.zeros_like(rewards)
            ret = next_values[-1]
            for t in reversed(range(self.opt.n_steps)):
                ret = torch.where(ended[t].bool(), next_values[t], ret)
                ret = rewards[t] + self.opt.gamma * (1 - terminal[t]) * ret
                returns[t] = ret

        def mean(x):
            return (x * valid).sum() / valid.sum()

        adv = returns - values
        loss = -mean(logp * adv.detach()) + self.opt.value_coef * mean(adv**2)
        loss -= self.opt.entropy_coef * mean(entropy)
        self.optim.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        self.optim.step()

    def fit(self):
        for i in trange(self.opt.frames // (self.opt.workers * self.opt.n_steps)):
            self.update()
            if i % 100 == 0 and self.recent:
                log.info("update %d  mean return %.1f", i, np.mean(self.recent))
                if np.mean(self.recent) >= 950:
                    log.info("reached the reward threshold, stopping")
                    break
        torch.save(self.model.state_dict(), self.opt.out)
        self.envs.close()


if __name__ == "__main__":
    p = argparse.ArgumentParser(description=__doc__)
    p.add_argument("--env", default="InvertedPendulum-v5")
    p.add_argument("--workers", type=int, default=16)
    p.add_argument("--n-steps", type=int, default=5)
    p.add_argument("--frames", type=int, default=1_000_000)
    p.add_argument("--lr", type=float, default=7e-4)
    p.add_argument("--gamma", type=float, default=0.99)
    p.add_argument("--value-coef", type=float, default=0.5)
    p.add_argument("--entropy-coef", type=float, default=0.01)
    p.add_argument("--seed", type=int, default=0)
    p.add_argument("--out", default="a2c.pt")
    opt = p.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    torch.manual_seed(opt.seed)
    Trainer(opt).fit()
