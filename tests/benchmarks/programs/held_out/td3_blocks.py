"""TD3 on rl-mind's blocks, acting in the environment's units, with a Huber loss."""

import copy

import torch
import torch.nn.functional as F

from rl_mind import Action, Actor, TransitionCollector, VecEnv, build_mlp
from rl_mind.actors import RandomActor
from rl_mind.check import Learned
from rl_mind.data import ReplayBuffer
from rl_mind.nn import ActionScaler, EnsembleMLP, soft_update

ACTIONS = "continuous"
COPIES, WARM_UP, BATCH, DELAY, TAU = 3, 300, 96, 2, 0.04


class Pilot(Actor[Action]):
    def __init__(self, env):
        super().__init__()
        sizes = [env.observation_dim, 64, 64, env.action_dim]
        self.net = build_mlp(sizes, output_activation=torch.nn.Tanh())
        self.scaler = ActionScaler(env.action_space)

    def forward(self, obs):
        unit = self.net(obs)
        return Action(self.scaler((unit + 0.25 * torch.randn_like(unit)).clamp(-1, 1)))

    def act(self, obs):
        return self.scaler(self.net(obs))


def score(critics, obs, unit):
    return critics(torch.cat([obs, unit], dim=-1)).squeeze(-1)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(task):
    torch.manual_seed(task.seed)
    env = VecEnv(task.env, COPIES, seed=task.seed, same_step_reset=True)
    pilot = Pilot(env)
    critics = EnsembleMLP([env.observation_dim + env.action_dim, 64, 64, 1], 2)
    slow_pilot, slow_critics = copy.deepcopy(pilot), copy.deepcopy(critics)
    pilot_optimizer = torch.optim.AdamW(pilot.parameters(), lr=1e-3)
    critic_optimizer = torch.optim.AdamW(critics.parameters(), lr=2e-3)

    buffer = ReplayBuffer(100_000)
    buffer.add(TransitionCollector(env, RandomActor(env.action_space)).collect(WARM_UP // COPIES))
    collector = TransitionCollector(env, pilot)
    for update in range((task.steps - WARM_UP) // COPIES):
        buffer.add(collector.collect(1))
        batch = buffer.sample(BATCH)
        taken = pilot.scaler.unscale(batch.action.value)
        with torch.no_grad():
            jitter = (0.1 * torch.randn_like(taken)).clamp(-0.25, 0.25)
            following = (slow_pilot.net(batch.next_obs) + jitter).clamp(-1, 1)
            future = score(slow_critics, batch.next_obs, following).amin(0)
            target = batch.reward + task.gamma * future * ~batch.terminated
        q1, q2 = score(critics, batch.obs, taken)
        descend(critic_optimizer, F.huber_loss(q1, target) + F.huber_loss(q2, target))

        if update % DELAY == 0:
            descend(pilot_optimizer, -score(critics, batch.obs, pilot.net(batch.obs))[0].mean())
            soft_update(pilot, slow_pilot, TAU)
            soft_update(critics, slow_critics, TAU)
    env.close()

    @torch.no_grad()
    def value(obs):
        return score(critics, obs, pilot.net(obs)).amin(0)

    return Learned(act=torch.no_grad()(pilot.act), value=value)
