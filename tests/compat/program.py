"""A short training program in the API of rl-mind 0.4.0. It runs under either version.

`python program.py FILE` pickles its weights, and some of the objects that users pickle.
"""

import copy
import pickle
import sys
from pathlib import Path

import torch
from torch import nn

import rl_mind.envs  # noqa: F401
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor, StochasticAction
from rl_mind.data import ReplayBuffer, minibatches
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.nn import build_mlp, soft_update


class Categorical(Actor[StochasticAction]):
    def __init__(self):
        super().__init__()
        self.net = build_mlp([4, 8, 2], nn.Tanh())

    def policy(self, obs):
        return torch.distributions.Categorical(logits=self.net(obs))

    def forward(self, obs):
        policy = self.policy(obs)
        value = policy.sample()
        return StochasticAction(value, policy.log_prob(value))


class Deterministic(Actor[Action]):
    def __init__(self, env):
        super().__init__()
        self.net = build_mlp([env.observation_dim, 8, env.action_dim], output_activation=nn.Tanh())

    def forward(self, obs):
        return Action(self.net(obs) + 0.3 * torch.randn(len(obs), 1))

    def act(self, obs):
        return self.net(obs)


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def off_policy(name):
    env = VecEnv(name, 3, seed=1, max_episode_steps=25)
    actor, critic = Deterministic(env), build_mlp([env.observation_dim + 1, 8, 1])
    target, buffer = copy.deepcopy(critic), ReplayBuffer(100)
    optimizers = [torch.optim.Adam(x.parameters(), 0.01) for x in (critic, actor)]
    collector, evaluator = TransitionCollector(env, actor), Evaluator(VecEnv(name, 2, seed=9), 60)

    def q(network, obs, action):
        return network(torch.cat([obs, action], 1))[:, 0]

    for _ in range(60):
        buffer.add(collector.collect(1))
        batch = buffer.sample(16)
        future = q(target, batch.next_obs, actor.act(batch.next_obs)).detach()
        error = (
            batch.reward
            + 0.9 * future * ~batch.terminated
            - q(critic, batch.obs, batch.action.value)
        )
        descend(optimizers[0], error.square().mean())
        descend(optimizers[1], -q(critic, batch.obs, actor.act(batch.obs)).mean())
        soft_update(critic, target, 0.05)
        evaluator.run_if_needed(collector.steps, actor)
    return nn.ModuleList([actor, target, evaluator.best_actor]), buffer, evaluator.history


def on_policy():
    actor = Categorical()
    optimizer = torch.optim.Adam(actor.parameters(), 0.01)
    rollouts = RolloutCollector(VecEnv("CartPole-v1", 4, seed=2, same_step_reset=True), actor)
    episodes = EpisodeCollector(VecEnv("CartPole-v1", 1, seed=3), actor)
    for _ in range(4):
        rollout = rollouts.collect(20)
        for batch in minibatches(rollout.flatten(), 32):
            ratio = (
                actor.policy(batch.obs).log_prob(batch.action.value) - batch.action.log_prob
            ).exp()
            descend(optimizer, -(ratio * (0.1 - batch.done.float())).mean())
        for episode in episodes.collect(2):
            log_prob = actor.policy(episode.obs).log_prob(episode.action.value)
            descend(optimizer, -log_prob.mean() * episode.cumulated_reward)
    return actor, rollout, episode


def run():
    torch.manual_seed(0)
    pendulum, _, _ = off_policy("Pendulum-v1")
    cartpole, buffer, history = off_policy("CartPoleContinuous-v1")
    actor, rollout, episode = on_policy()
    weights = dict(nn.ModuleList([pendulum, cartpole, actor]).state_dict())
    return {
        "weights": weights,
        "buffer": buffer,
        "history": list(history),
        "rollout": rollout,
        "episode": episode,
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(run()))
