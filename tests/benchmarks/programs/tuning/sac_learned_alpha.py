"""SAC with a learned temperature, on rl-mind's VecEnv and ReplayBuffer."""

import copy
import math

import torch
import torch.nn.functional as F
from torch import nn

from rl_mind.check import Learned
from rl_mind.core import Action
from rl_mind.data import ReplayBuffer, Transitions
from rl_mind.env import VecEnv
from rl_mind.nn import build_mlp, soft_update

ACTIONS = "continuous"

NUM_ENVS = 2
RANDOM_STEPS = 300


class Critics(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.heads = nn.ModuleList(build_mlp([size, 64, 64, 1], nn.SiLU()) for _ in range(2))

    def forward(self, obs, action):
        x = torch.cat([obs, action], dim=-1)
        return torch.cat([head(x) for head in self.heads], dim=-1)


def sample(actor, obs):
    mean, raw_std = actor(obs).chunk(2, dim=-1)
    std = F.softplus(raw_std) + 1e-3
    noise = torch.randn_like(mean)
    z = mean + std * noise
    log_density = -0.5 * noise**2 - std.log() - 0.5 * math.log(2 * math.pi)
    log_slope = 2 * (math.log(2) - z - F.softplus(-2 * z))
    return z.tanh(), (log_density - log_slope).sum(-1)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(task):
    torch.manual_seed(task.seed)
    env = VecEnv(task.env, NUM_ENVS, seed=task.seed, same_step_reset=True)
    d, k = env.observation_dim, env.action_dim
    low = torch.as_tensor(env.action_space.low, dtype=torch.float32)
    high = torch.as_tensor(env.action_space.high, dtype=torch.float32)
    actor = build_mlp([d, 64, 64, 2 * k])
    critics = Critics(d + k)
    slow_critics = copy.deepcopy(critics)
    log_alpha = nn.Parameter(torch.tensor(math.log(0.2)))
    actor_opt = torch.optim.Adam(actor.parameters(), lr=1e-3)
    critic_opt = torch.optim.Adam(critics.parameters(), lr=3e-3)
    alpha_opt = torch.optim.Adam([log_alpha], lr=5e-3)
    target_entropy = -float(k)
    buffer = ReplayBuffer(100_000)

    def unsquash(unit):
        return torch.lerp(low, high, (unit + 1) / 2)

    def update(batch):
        alpha = log_alpha.detach().exp()
        with torch.no_grad():
            next_action, next_logp = sample(actor, batch.next_obs)
            next_v = slow_critics(batch.next_obs, next_action).amin(-1) - alpha * next_logp
            target = batch.reward + task.gamma * torch.where(batch.terminated, 0.0, next_v)
        errors = critics(batch.obs, batch.action.value) - target.unsqueeze(-1)
        descend(critic_opt, errors.square().mean())
        fresh, logp = sample(actor, batch.obs)
        descend(actor_opt, (alpha * logp - critics(batch.obs, fresh).amin(-1)).mean())
        descend(alpha_opt, -log_alpha * (logp.detach().mean() + target_entropy))
        soft_update(critics, slow_critics, 0.02)

    obs = env.reset()
    for steps in range(NUM_ENVS, task.steps + 1, NUM_ENVS):
        if steps <= RANDOM_STEPS:
            action = torch.rand(NUM_ENVS, k) * 2 - 1
        else:
            with torch.no_grad():
                action, _ = sample(actor, obs)
        step = env.step(unsquash(action))
        buffer.add(
            Transitions(
                obs=obs,
                action=Action(action),
                reward=step.reward,
                next_obs=step.next_obs,
                terminated=step.terminated,
            )
        )
        obs = step.obs
        if steps > RANDOM_STEPS:
            update(buffer.sample(128))
    env.close()

    @torch.no_grad()
    def act(x):
        return unsquash(actor(x)[:, :k].tanh())

    @torch.no_grad()
    def value(x):
        return critics(x, actor(x)[:, :k].tanh()).amin(-1)

    return Learned(act=act, value=value)
