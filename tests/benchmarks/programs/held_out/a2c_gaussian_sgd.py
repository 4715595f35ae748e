"""Continuous A2C on rl-mind's rollouts and GAE, trained slowly by SGD with momentum."""

from dataclasses import dataclass

import torch
from torch.distributions import Normal

from rl_mind import Action, Actor, RolloutCollector, VecEnv, build_mlp
from rl_mind.check import Learned
from rl_mind.nn import ActionScaler, orthogonal_init
from rl_mind.returns import gae

ACTIONS = "continuous"


@dataclass(frozen=True)
class Drawn(Action):
    raw: torch.Tensor


class Gaussian(Actor[Drawn]):
    def __init__(self, env):
        super().__init__()
        net = build_mlp([env.observation_dim, 32, env.action_dim], torch.nn.Tanh())
        self.mean = orthogonal_init(net, gain=1.0, output_gain=0.01)
        self.log_std = torch.nn.Parameter(torch.full((env.action_dim,), -0.7))
        self.scaler = ActionScaler(env.action_space)

    def distribution(self, obs):
        return Normal(self.mean(obs), self.log_std.clamp(min=-2.5).exp())

    def forward(self, obs):
        raw = self.distribution(obs).sample()
        return Drawn(value=self.scaler(raw.clamp(-1, 1)), raw=raw)

    @torch.no_grad()
    def act(self, obs):
        return self.scaler(self.mean(obs).clamp(-1, 1))


def train(task):
    torch.manual_seed(task.seed)
    env = VecEnv(task.env, 4, seed=task.seed, same_step_reset=True)
    actor = Gaussian(env)
    critic = build_mlp([env.observation_dim, 32, 32, 1], torch.nn.Tanh())
    groups = [{"params": actor.parameters(), "lr": 0.002}, {"params": critic.parameters()}]
    sgd = torch.optim.SGD(groups, lr=0.01, momentum=0.8)
    collector = RolloutCollector(env, actor)

    while collector.steps < task.steps:
        ro = collector.collect(8)
        v = critic(ro.obs).squeeze(-1)
        with torch.no_grad():
            v_next = critic(ro.next_obs).squeeze(-1)
            adv = gae(ro.reward, v, v_next, ro.terminated, ro.truncated, task.gamma, 0.9)
            v_goal = adv + v

        dist = actor.distribution(ro.obs)
        log_prob = dist.log_prob(ro.action.raw).sum(-1)
        policy_loss = -(adv * log_prob).mean() - 0.003 * dist.entropy().sum(-1).mean()
        value_loss = torch.nn.functional.mse_loss(v, v_goal)
        sgd.zero_grad()
        (policy_loss + value_loss).backward()
        torch.nn.utils.clip_grad_norm_(actor.parameters(), 2.0)
        torch.nn.utils.clip_grad_norm_(critic.parameters(), 5.0)
        sgd.step()
    env.close()

    return Learned(act=actor.act, value=lambda obs: critic(obs).squeeze(-1).detach())
