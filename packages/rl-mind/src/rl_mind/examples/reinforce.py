"""REINFORCE (Williams, 1992), the simplest policy gradient.

Play whole episodes, then make each action likelier by as much as the return that followed it was
above the average.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Episode, Transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import (
    TEST_EPISODES,
    Count,
    NetworkConfig,
    RunResult,
    Scale,
    Share,
    TrainingRun,
    derive_seed,
    main,
    require_spaces,
    seed_everything,
    standard_env,
)
from rl_mind.nn import build_encoder
from rl_mind.returns import discounted_returns


@dataclass(frozen=True, kw_only=True)
class Config(NetworkConfig):
    """Train REINFORCE."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with discrete actions. Observations are arrays or dicts."""
    steps: Count = 120_000
    """How many environment steps to train for. The last episodes are played to their end."""
    num_envs: Count = 16
    """Episodes in each update, played side by side."""
    hidden: tuple[Count, ...] = (64,)
    """Layer widths of the policy."""
    lr: Scale = 1e-2
    """The learning rate."""
    gamma: Share = 0.99
    """The discount."""
    eval_every: Count = 10_000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""


class Policy(Actor[Action]):
    """Draws actions from a softmax in training, and takes the likeliest in evaluation."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.net = build_encoder(env.observation_space, [*hidden, env.n_actions], nn.Tanh())

    def distribution(self, obs: Tensor) -> Categorical:
        return Categorical(logits=self.net(obs))

    def forward(self, obs: Tensor) -> Action:
        return Action(self.distribution(obs).sample())

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(obs)
        return logits.argmax(-1)


def policy_loss(policy: Policy, episodes: list[Episode], gamma: float) -> Tensor:
    """Minus the mean of `log π(a | s) * G`, where `G` is the standardised return from that step."""
    steps = Transitions.cat([episode.transitions() for episode in episodes])
    # With no critic, what would have followed a time limit has to count as zero.
    returns = torch.cat([discounted_returns(episode.reward, gamma) for episode in episodes])
    advantage = (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)
    log_prob: Tensor = policy.distribution(steps.obs).log_prob(steps.action.value)
    return -(log_prob * advantage).mean()


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """Copies of the environment, with seeds of their own for each `use`."""
    seeds = [derive_seed(config.seed, use)]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> Policy:
    require_spaces(env, observations=["box", "multi-discrete", "dict"], actions="discrete")
    return Policy(env, config.hidden)


def train(config: Config) -> RunResult:
    seed_everything(config.seed)
    env = make_env(config, config.num_envs, "train")
    policy = make_actor(config, env).to(config.device)
    optimizer = torch.optim.Adam(policy.parameters(), config.lr, fused=True)
    collector = EpisodeCollector(env, policy)
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = Evaluator(eval_env, config.eval_every, ties="latest", cut=True)

    state = {"optimizer": optimizer, "collector": collector}
    with TrainingRun("reinforce", config, evaluator, policy, **state) as run:
        while run.running(collector.steps):  # It also evaluates and saves, when that is due.
            episodes = collector.collect(config.num_envs)
            loss = policy_loss(policy, episodes, config.gamma)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            run.log(loss=loss, episode_length=sum(map(len, episodes)) / len(episodes))
    return run.finish(make_env(config, TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config)
