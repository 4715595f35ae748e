"""REINFORCE (Williams, 1992), the simplest policy gradient.

Play whole episodes, then make each action likelier by as much as the return that followed it was
above the average.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Episode, Transitions
from rl_mind.env import VecEnv
from rl_mind.experiment import EnvConfig, NetworkConfig, RunResult, Setup, main
from rl_mind.nn import build_encoder
from rl_mind.returns import discounted_returns


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig, NetworkConfig):
    """Train REINFORCE. Each field is a flag."""

    algorithm = "reinforce"
    env: str = "CartPole-v1"
    steps: int = 120_000  # How many environment steps to train for. The last episodes play on.
    num_envs: int = 16  # Episodes in each update, played side by side.
    eval_every: int = 10_000
    hidden: tuple[int, ...] = (64,)  # Layer widths of the policy.
    lr: float = 1e-2  # The learning rate.
    gamma: float = 0.99  # The discount.


class Policy(Actor[Action]):
    """Draws actions from a softmax in training, and takes the likeliest in evaluation."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.net = build_encoder(env.observation_space, [*config.hidden, env.n_actions], nn.Tanh())

    def distribution(self, obs: Tensor) -> Categorical:
        return Categorical(logits=self.net(obs))

    def forward(self, obs: Tensor) -> Action:
        return Action(self.distribution(obs).sample())

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(obs)
        return logits.argmax(-1)


def policy_loss(policy: Policy, episodes: list[Episode], gamma: float) -> Tensor:
    """The mean of `-log π(a | s) G`, where `G` is the standardised return from that step.

    `Transitions.cat` joins each `episode.transitions()` into steps with `obs` and `action.value`.
    `discounted_returns` gives an episode's returns, which are then standardised over all the steps.
    With no critic, what would have followed a time limit has to count as zero.
    """
    steps = Transitions.cat([episode.transitions() for episode in episodes])
    returns = torch.cat([discounted_returns(episode.reward, gamma) for episode in episodes])
    advantage = (returns - returns.mean()) / (returns.std(correction=0) + 1e-8)
    log_prob: Tensor = policy.distribution(steps.obs).log_prob(steps.action.value)
    return -(log_prob * advantage).mean()


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="discrete")  # The seed, the device, and parallel environments.
    policy = setup.module(make_actor, config, setup.env)  # Calls it, on the run's device.
    optimizer = torch.optim.Adam(policy.parameters(), config.lr, fused=True)
    collector = EpisodeCollector(setup.env, policy)

    def update(episodes: list[Episode]) -> None:
        loss = policy_loss(policy, episodes, config.gamma)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss, episode_length=sum(map(len, episodes)) / len(episodes))

    with setup.run(policy, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            update(collector.collect(config.num_envs))
    return run.finish()  # Tests the best policy, and draws the learning curve.


if __name__ == "__main__":
    main(train, Config)
