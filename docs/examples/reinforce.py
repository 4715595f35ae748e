"""REINFORCE (Williams, 1992), the simplest policy gradient.

Play whole episodes, then make each action likelier by as much as the return that followed it was
above the average.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from reporting import TEST_EPISODES, Report, Result, RunConfig, latest_best, main, require
from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, seed_everything
from rl_mind.nn import build_mlp
from rl_mind.returns import discounted_returns


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train REINFORCE."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with vector observations and discrete actions."""
    steps: int = 120_000
    """How many environment steps to train for. The last episodes are played to their end."""
    num_envs: int = 16
    """Episodes in each update, played side by side."""
    hidden: tuple[int, ...] = (64,)
    """Layer widths of the policy."""
    lr: float = 1e-2
    """The learning rate."""
    gamma: float = 0.99
    """The discount."""
    eval_every: int = 10_000
    """Steps between evaluations."""
    eval_episodes: int = 32
    """Episodes in each."""


class Policy(Actor[Action]):
    """Draws actions from a softmax in training, and takes the likeliest in evaluation."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.net = build_mlp([env.observation_dim, *hidden, env.n_actions], nn.Tanh())

    def distribution(self, obs: Tensor) -> Categorical:
        return Categorical(logits=self.net(obs), validate_args=False)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.distribution(obs).sample())

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(obs)
        return logits.argmax(-1)


def train(config: Config) -> Result:
    def make_env(copies: int, use: str) -> VecEnv:
        return VecEnv(config.env, copies, derive_seed(config.seed, use), same_step_reset=True)

    seed_everything(config.seed)
    env = make_env(config.num_envs, "train")
    require(env, observations="vector", actions="discrete")
    policy = Policy(env, config.hidden)
    optimizer = torch.optim.Adam(policy.parameters(), config.lr, fused=True)
    collector = EpisodeCollector(env, policy)
    eval_env = make_env(config.eval_episodes, "eval")
    evaluator = Evaluator[Action](eval_env, config.eval_every, score=latest_best)

    state = {"optimizer": optimizer, "collector": collector}
    with Report("reinforce", config, evaluator, policy, **state) as report:
        while report.running(collector.steps):
            episodes = collector.collect(config.num_envs)
            obs = torch.cat([episode.obs for episode in episodes])
            action = torch.cat([episode.action.value for episode in episodes])
            # With no critic, what would have followed a time limit has to count as zero.
            returns = torch.cat([discounted_returns(x.reward, config.gamma) for x in episodes])
            advantage = (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)

            loss = -(policy.distribution(obs).log_prob(action) * advantage).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            report.log(loss=loss, episode_length=len(obs) / len(episodes))
    return report.finish(make_env(TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config)
