"""Continuous PPO on vector copies that it resets itself, with scaled rewards and a Huber critic."""

from types import SimpleNamespace

import gymnasium as gym
import torch
import torch.nn.functional as F
from torch import nn

from rl_mind.check import Learned
from rl_mind.nn import RunningNormalizer, build_mlp, orthogonal_init

ACTIONS = "continuous"
args = SimpleNamespace(envs=6, horizon=32, epochs=6, chunks=3, clip=0.25, lam=0.9, scale=0.25)


class Agent(nn.Module):
    def __init__(self, d, space):
        super().__init__()
        k = space.shape[0]
        self.normalize = RunningNormalizer(d)
        self.mu = orthogonal_init(build_mlp([d, 64, k], nn.Tanh()), output_gain=0.01)
        self.vf = orthogonal_init(build_mlp([d, 64, 64, 1], nn.Tanh()), output_gain=0.1)
        self.logstd = nn.Parameter(-0.5 * torch.ones(k))
        self.low, self.span = torch.tensor(space.low), torch.tensor(space.high - space.low)

    def pi(self, x):
        return torch.distributions.Normal(self.mu(x), self.logstd.exp())

    def to_box(self, u):
        return self.low + 0.5 * (u.clamp(-1, 1) + 1) * self.span


@torch.no_grad()
def gather(envs, agent, obs, gamma):
    rows, seen = [], []
    for _ in range(args.horizon):
        seen.append(torch.tensor(obs))
        x = agent.normalize(seen[-1])
        pi = agent.pi(x)
        u = pi.sample()
        obs, reward, term, trunc, _ = envs.step(agent.to_box(u).numpy())
        done = term | trunc
        ahead = agent.vf(agent.normalize(torch.tensor(obs))) * torch.tensor(~term)[:, None]
        reward = args.scale * torch.tensor(reward).float()[:, None]
        logp = pi.log_prob(u).sum(-1, keepdim=True)
        rows.append((x, u, logp, reward, agent.vf(x), ahead, torch.tensor(~done)[:, None]))
        if done.any():
            obs, _ = envs.reset(options={"reset_mask": done})
    xs, us, logps, rewards, values, aheads, alive = map(torch.stack, zip(*rows, strict=True))
    adv = rewards + gamma * aheads - values
    for t in reversed(range(args.horizon - 1)):
        adv[t] += gamma * args.lam * alive[t] * adv[t + 1]
    return obs, torch.cat(seen), [z.flatten(0, 1) for z in (xs, us, logps, adv, adv + values)]


def train(task):
    torch.manual_seed(task.seed)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make(task.env) for _ in range(args.envs)],
        autoreset_mode=gym.vector.AutoresetMode.DISABLED,
    )
    agent = Agent(envs.single_observation_space.shape[0], envs.single_action_space)
    optimizer = torch.optim.AdamW(agent.parameters(), eps=1e-5, weight_decay=1e-4)
    obs, _ = envs.reset(seed=task.seed)
    seen = torch.tensor(obs)

    iterations = task.steps // (args.envs * args.horizon)
    for iteration in range(iterations):
        optimizer.param_groups[0]["lr"] = 2e-3 * (1 - iteration / iterations)
        agent.normalize.update(seen)
        obs, seen, data = gather(envs, agent, obs, task.gamma)
        for _ in range(args.epochs):
            for mb in torch.randperm(len(seen)).chunk(args.chunks):
                x, u, old_logp, adv, ret = (z[mb] for z in data)
                adv = (adv - adv.mean(0)) / (adv.std(0) + 1e-8)
                new_logp = agent.pi(x).log_prob(u).sum(-1, keepdim=True)
                ratio = (new_logp - old_logp).exp()
                clipped = ratio.clamp(1 - args.clip, 1 + args.clip)
                pg_loss = torch.max(-adv * ratio, -adv * clipped).mean()
                v_loss = F.huber_loss(agent.vf(x), ret, delta=2.0)
                optimizer.zero_grad()
                (pg_loss + v_loss).backward()
                nn.utils.clip_grad_norm_(agent.parameters(), 1.0)
                optimizer.step()
    envs.close()

    agent.requires_grad_(False)
    return Learned(
        act=lambda o: agent.to_box(agent.mu(agent.normalize(o))),
        value=lambda o: agent.vf(agent.normalize(o)).view(-1) / args.scale,
    )
