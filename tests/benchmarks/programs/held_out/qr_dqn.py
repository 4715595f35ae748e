"""QR-DQN with eleven quantiles, on rl-mind's collector and replay buffer."""

import copy

import torch
import torch.nn.functional as F

from rl_mind import Action, Actor, TransitionCollector, VecEnv, build_mlp
from rl_mind.actors import EpsilonGreedy
from rl_mind.check import Learned
from rl_mind.data import ReplayBuffer

ACTIONS = "discrete"
N = 11
LEVELS = (torch.arange(N) + 0.5) / N


class Quantiles(Actor[Action]):
    def __init__(self, n_obs, n_actions):
        super().__init__()
        self.mlp = build_mlp([n_obs, 64, 64, n_actions * N], torch.nn.LeakyReLU())

    def z(self, obs):
        return self.mlp(obs).unflatten(-1, (-1, N))

    def q(self, obs):
        return self.z(obs).mean(-1)

    def forward(self, obs):
        return Action(self.q(obs).argmax(-1))


def quantile_loss(z, wanted):
    z, wanted = torch.broadcast_tensors(z[:, :, None], wanted[:, None, :])
    weight = (LEVELS[:, None] - (wanted < z).float()).abs()
    return (weight * F.smooth_l1_loss(z, wanted, beta=0.1, reduction="none")).mean()


def train(task):
    torch.manual_seed(task.seed)
    env = VecEnv(task.env, 3, seed=task.seed)
    model = Quantiles(env.observation_dim, env.n_actions)
    lagged = copy.deepcopy(model)
    explorer = EpsilonGreedy(model, 1.0, env.n_actions)
    collector = TransitionCollector(env, explorer)
    buffer = ReplayBuffer(30_000)
    adam = torch.optim.Adam(model.parameters(), lr=1.5e-3, eps=1e-4)
    rows = torch.arange(32)

    buffer.add(collector.collect(50))
    updates = 0
    while collector.steps < task.steps:
        explorer.epsilon = max(0.1, 1 - 3 * collector.steps / task.steps)
        buffer.add(collector.collect(1))
        batch = buffer.sample(len(rows))
        with torch.no_grad():
            after = lagged.z(batch.next_obs)
            after = after[rows, after.mean(-1).argmax(-1)]
            after[batch.terminated] = 0.0
            wanted = batch.reward[:, None] + task.gamma * after
        loss = quantile_loss(model.z(batch.obs)[rows, batch.action.value], wanted)
        adam.zero_grad()
        loss.backward()
        adam.step()
        updates += 1
        if updates % 40 == 0:
            lagged.load_state_dict(model.state_dict())
    env.close()

    return Learned(act=model.act, value=lambda obs: model.q(obs).amax(-1).detach())
