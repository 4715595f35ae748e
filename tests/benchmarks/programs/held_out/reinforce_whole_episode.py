"""REINFORCE that weights each step by its whole episode's discounted return, with plain SGD."""

import torch
from torch.distributions import Categorical

from rl_mind import Action, Actor, EpisodeCollector, VecEnv, build_mlp
from rl_mind.check import Learned

ACTIONS = "discrete"
EPISODES_PER_UPDATE = 10
STEP_SIZE = 0.1


class SoftmaxPolicy(Actor[Action]):
    def __init__(self, env):
        super().__init__()
        self.scores = build_mlp([env.observation_dim, 32, env.n_actions], torch.nn.Tanh())

    def law(self, obs):
        return Categorical(logits=self.scores(obs))

    def forward(self, obs):
        return Action(self.law(obs).sample())

    def act(self, obs):
        return self.scores(obs).argmax(-1)


def episode_return(episode, gamma):
    discounts = gamma ** torch.arange(len(episode.reward))
    return (discounts * episode.reward).sum()


def surrogate(policy, episodes, gamma):
    totals = torch.stack([episode_return(e, gamma) for e in episodes])
    # Each episode's baseline is the mean of the others, which its actions cannot affect.
    baselines = (totals.sum() - totals) / (len(episodes) - 1)
    log_likelihoods = torch.stack(
        [policy.law(e.obs).log_prob(e.action.value).sum() for e in episodes]
    )
    return ((totals - baselines) * log_likelihoods).mean()


def train(task):
    torch.manual_seed(task.seed)
    env = VecEnv(task.env, EPISODES_PER_UPDATE, seed=task.seed)
    policy = SoftmaxPolicy(env)
    collector = EpisodeCollector(env, policy)
    sgd = torch.optim.SGD(policy.parameters(), lr=STEP_SIZE)

    while collector.steps < task.steps:
        objective = surrogate(policy, collector.collect(EPISODES_PER_UPDATE), task.gamma)
        sgd.zero_grad()
        (-objective).backward()
        torch.nn.utils.clip_grad_norm_(policy.parameters(), 1.0)
        sgd.step()
    env.close()

    return Learned(act=policy.act)
