"""The first SAC, with a value network and scaled rewards, on same-step vector environments."""

import copy
import math

import gymnasium as gym
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from rl_mind.check import Learned
from rl_mind.nn import EnsembleMLP, build_mlp, soft_update

ACTIONS = "continuous"
NUM_ENVS = 4
REWARD_SCALE = 4.0
TEMPERATURE = 0.1


class SquashedPolicy(nn.Module):
    def __init__(self, obs_dim, space):
        super().__init__()
        self.trunk = build_mlp([obs_dim, 64, 2 * space.shape[0]], nn.SiLU())
        self.register_buffer("bias", torch.tensor((space.high + space.low) / 2).float())
        self.register_buffer("scale", torch.tensor((space.high - space.low) / 2).float())

    def forward(self, obs):
        mu, raw = self.trunk(obs).chunk(2, -1)
        log_sigma = -4 + 5 * torch.sigmoid(raw + 1)
        noise = torch.randn_like(mu)
        pre = mu + log_sigma.exp() * noise
        log_pi = (-0.5 * noise**2 - log_sigma - 0.5 * math.log(2 * math.pi)).sum(-1)
        log_pi = log_pi - (2 * (math.log(2) - pre - F.softplus(-2 * pre))).sum(-1)
        return torch.tanh(pre), log_pi

    def rescale(self, squashed):
        return squashed * self.scale + self.bias

    @torch.no_grad()
    def mode(self, obs):
        return self.rescale(torch.tanh(self.trunk(obs).chunk(2, -1)[0]))


def train(task):
    torch.manual_seed(task.seed)
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make(task.env)] * NUM_ENVS, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    )
    obs_dim, act_dim = envs.single_observation_space.shape[0], envs.single_action_space.shape[0]
    policy = SquashedPolicy(obs_dim, envs.single_action_space)
    q_nets = EnsembleMLP([obs_dim + act_dim, 48, 48, 1], 2)
    v_net = build_mlp([obs_dim, 48, 1])
    v_target = copy.deepcopy(v_net)
    critic_optim = torch.optim.Adam([*q_nets.parameters(), *v_net.parameters()], lr=4e-3)
    policy_optim = torch.optim.RMSprop(policy.parameters(), lr=1e-3, eps=1e-5)

    length = task.steps // NUM_ENVS
    shapes = [(obs_dim,), (act_dim,), (), (obs_dim,), ()]
    storage = [torch.zeros(length, NUM_ENVS, *shape) for shape in shapes]
    obs, _ = envs.reset(seed=task.seed)
    for t in range(length):
        with torch.no_grad():
            squashed, _ = policy(torch.as_tensor(obs))
        next_obs, rewards, terms, truncs, infos = envs.step(policy.rescale(squashed).numpy())
        reached = next_obs.copy()
        for i in np.flatnonzero(terms | truncs):
            reached[i] = infos["final_obs"][i]
        for column, item in zip(storage, (obs, squashed, rewards, reached, terms), strict=True):
            column[t] = torch.as_tensor(item)
        obs = next_obs
        if t < 60:
            continue

        picks = torch.randint((t + 1) * NUM_ENVS, (64,))
        s, a, r, s_next, terminal = (column.flatten(0, 1)[picks] for column in storage)
        new_a, log_pi = policy(s)
        q_new = q_nets(torch.cat([s, new_a], -1)).amin(0).squeeze(-1)
        soft_value = q_new - TEMPERATURE * log_pi
        policy_optim.zero_grad()
        (-soft_value.mean()).backward()
        policy_optim.step()

        with torch.no_grad():
            q_goal = REWARD_SCALE * r + task.gamma * (1 - terminal) * v_target(s_next).squeeze(-1)
        q_loss = (q_nets(torch.cat([s, a], -1)).squeeze(-1) - q_goal).square().mean()
        v_loss = F.mse_loss(v_net(s).squeeze(-1), soft_value.detach())
        critic_optim.zero_grad()
        (q_loss + v_loss).backward()
        critic_optim.step()
        soft_update(v_net, v_target, 0.05)
    envs.close()

    return Learned(act=policy.mode, value=lambda x: v_net(x).detach()[:, 0] / REWARD_SCALE)
