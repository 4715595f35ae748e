"""Dueling DQN baseline. Usage: python dueling_dqn.py --env Acrobot-v1 --seed 0"""

import argparse
import os

import gymnasium as gym
import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
from torch.utils.tensorboard import SummaryWriter


class DuelingNet(nn.Module):
    def __init__(self, obs_dim, act_dim, hidden):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(obs_dim, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU()
        )
        self.value = nn.Linear(hidden, 1)
        self.advantage = nn.Linear(hidden, act_dim)

    def forward(self, obs):
        h = self.body(obs)
        adv = self.advantage(h)
        return self.value(h) + adv - adv.mean(dim=-1, keepdim=True)

    @torch.no_grad()
    def greedy(self, obs):
        return self(torch.as_tensor(obs, dtype=torch.float32)[None]).argmax().item()


class Buffer:
    def __init__(self, obs_dim, capacity):
        self.obs = np.zeros((capacity, obs_dim), np.float32)
        self.act = np.zeros((capacity, 1), np.int64)
        self.rew = np.zeros((capacity, 1), np.float32)
        self.obs2 = np.zeros((capacity, obs_dim), np.float32)
        self.not_done = np.zeros((capacity, 1), np.float32)
        self.capacity, self.count = capacity, 0

    def add(self, obs, act, rew, obs2, done):
        i = self.count % self.capacity
        self.obs[i], self.act[i], self.rew[i] = obs, act, rew
        self.obs2[i] = obs2
        self.not_done[i] = 1.0 - done
        self.count += 1

    def sample(self, n):
        idx = np.random.randint(min(self.count, self.capacity), size=n)
        return [
            torch.from_numpy(x[idx])
            for x in (self.obs, self.act, self.rew, self.obs2, self.not_done)
        ]


def evaluate(net, env, episodes=5):
    total = 0.0
    for _ in range(episodes):
        o, _ = env.reset()
        over = False
        while not over:
            o, r, term, trunc, _ = env.step(net.greedy(o))
            total += r
            over = term or trunc
    return total / episodes


def main(args):
    np.random.seed(args.seed)
    torch.manual_seed(args.seed)
    env, eval_env = gym.make(args.env), gym.make(args.env)
    env.action_space.seed(args.seed)
    obs_dim, act_dim = env.observation_space.shape[0], env.action_space.n
    out_dir = os.path.join("results", f"{args.env}_s{args.seed}")
    writer = SummaryWriter(out_dir)

    net = DuelingNet(obs_dim, act_dim, args.hidden)
    target = DuelingNet(obs_dim, act_dim, args.hidden)
    target.load_state_dict(net.state_dict())
    opt = torch.optim.Adam(net.parameters(), lr=args.lr)
    buffer = Buffer(obs_dim, args.buffer_size)
    best = -np.inf

    obs, _ = env.reset(seed=args.seed)
    for step in range(1, args.max_steps + 1):
        eps = np.interp(step, [0, 0.15 * args.max_steps], [1.0, 0.05])
        act = env.action_space.sample() if np.random.rand() < eps else net.greedy(obs)
        obs2, rew, terminated, truncated, _ = env.step(act)
        buffer.add(obs, act, rew, obs2, terminated)
        obs = obs2
        if terminated or truncated:
            obs, _ = env.reset()

        if step > args.warmup:
            s, a, r, s2, not_done = buffer.sample(args.batch_size)
            with torch.no_grad():
                backup = r + args.gamma * not_done * target(s2).max(dim=1, keepdim=True).values
            loss = F.smooth_l1_loss(net(s).gather(1, a), backup)
            opt.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 10.0)
            opt.step()
            if step % args.target_every == 0:
                target.load_state_dict(net.state_dict())
                writer.add_scalar("train/loss", loss.item(), step)

        if step % args.eval_every == 0:
            score = evaluate(net, eval_env)
            writer.add_scalar("eval/return", score, step)
            print(f"step {step:>7d} | eval return {score:.1f}")
            if score > best:
                best = score
                torch.save(net.state_dict(), os.path.join(out_dir, "best.pt"))
    writer.close()


if __name__ == "__main__":
    p = argparse.ArgumentParser()
    p.add_argument("--env", default="Acrobot-v1")
    p.add_argument("--seed", type=int, default=0)
    p.add_argument("--max_steps", type=int, default=100000)
    p.add_argument("--warmup", type=int, default=1000)
    p.add_argument("--buffer_size", type=int, default=50000)
    p.add_argument("--batch_size", type=int, default=128)
    p.add_argument("--hidden", type=int, default=128)
    p.add_argument("--lr", type=float, default=6e-4)
    p.add_argument("--gamma", type=float, default=0.99)
    p.add_argument("--target_every", type=int, default=250)
    p.add_argument("--eval_every", type=int, default=5000)
    main(p.parse_args())
