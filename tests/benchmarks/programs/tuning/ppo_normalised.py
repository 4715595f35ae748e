"""Discrete PPO with running observation statistics, on a vector environment's same-step resets."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from rl_mind.check import Learned

ACTIONS = "discrete"

N, T = 4, 32
EPOCHS, MINIBATCH = 4, 64
LR, LAMBDA, CLIP, ENT_COEF = 2e-3, 0.95, 0.2, 0.01


class RunningMeanStd:
    def __init__(self, size):
        self.mean, self.var, self.count = np.zeros(size), np.ones(size), 0

    def update(self, x):
        x = x.astype(np.float64)
        delta, share = x.mean(0) - self.mean, len(x) / (self.count + len(x))
        self.mean = self.mean + share * delta
        self.var = (1 - share) * self.var + share * x.var(0) + share * (1 - share) * delta**2
        self.count += len(x)

    def normalise(self, x):
        z = (np.asarray(x) - self.mean) / np.sqrt(self.var + 1e-8)
        return torch.tensor(z.clip(-5, 5), dtype=torch.float32)


def network(n_in, n_out, last_gain):
    layers = [nn.Linear(n_in, 64), nn.Linear(64, 64), nn.Linear(64, n_out)]
    for layer, gain in zip(layers, [2**0.5, 2**0.5, last_gain], strict=True):
        nn.init.orthogonal_(layer.weight, gain)
        nn.init.zeros_(layer.bias)
    return nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])


def train(task):
    torch.manual_seed(task.seed)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make(task.env) for _ in range(N)],
        autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
    )
    d = envs.single_observation_space.shape[0]
    actor, critic = network(d, int(envs.single_action_space.n), 0.01), network(d, 1, 1.0)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=LR, eps=1e-5)
    rms = RunningMeanStd(d)
    obs, actions = torch.zeros(T, N, d), torch.zeros(T, N, dtype=torch.long)
    logps, values, next_values, rewards, terms, dones = torch.zeros(6, T, N)

    raw, _ = envs.reset(seed=task.seed)
    iterations = task.steps // (N * T)
    for iteration in range(iterations):
        optimizer.param_groups[0]["lr"] = LR * (1 - iteration / iterations)
        with torch.no_grad():
            for t in range(T):
                rms.update(raw)
                obs[t] = rms.normalise(raw)
                dist = Categorical(logits=actor(obs[t]))
                actions[t] = dist.sample()
                logps[t], values[t] = dist.log_prob(actions[t]), critic(obs[t]).flatten()
                raw, reward, terminated, truncated, info = envs.step(actions[t].numpy())
                reached = raw.copy()
                for i in np.flatnonzero(terminated | truncated):
                    reached[i] = info["final_obs"][i]
                # What a time limit leads to is valued, so it belongs in the statistics too.
                if (cut := truncated & ~terminated).any():
                    rms.update(reached[cut])
                next_values[t] = critic(rms.normalise(reached)).flatten()
                rewards[t] = torch.tensor(reward)
                terms[t] = torch.tensor(terminated)
                dones[t] = torch.tensor(terminated | truncated)

        deltas = rewards + task.gamma * (1 - terms) * next_values - values
        advantages, gae = torch.zeros(T, N), 0.0
        for t in reversed(range(T)):
            gae = deltas[t] + task.gamma * LAMBDA * (1 - dones[t]) * gae
            advantages[t] = gae
        b_returns = (advantages + values).flatten()
        b_adv = ((advantages - advantages.mean()) / (advantages.std() + 1e-8)).flatten()
        b_obs, b_actions, b_logps = obs.reshape(-1, d), actions.flatten(), logps.flatten()

        for _ in range(EPOCHS):
            for mb in torch.randperm(N * T).split(MINIBATCH):
                dist = Categorical(logits=actor(b_obs[mb]))
                ratio = (dist.log_prob(b_actions[mb]) - b_logps[mb]).exp()
                clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                pg_loss = torch.max(-b_adv[mb] * ratio, -b_adv[mb] * clipped).mean()
                v_loss = 0.5 * (critic(b_obs[mb]).view(-1) - b_returns[mb]).pow(2).mean()
                loss = pg_loss + v_loss - ENT_COEF * dist.entropy().mean()
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(actor.parameters(), 0.5)
                optimizer.step()
    envs.close()

    @torch.no_grad()
    def act(x):
        return actor(rms.normalise(x)).argmax(-1)

    @torch.no_grad()
    def value(x):
        return critic(rms.normalise(x)).flatten()

    return Learned(act=act, value=value)
