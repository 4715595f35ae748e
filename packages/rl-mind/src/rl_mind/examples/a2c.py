"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016).

REINFORCE with a critic. The critic stands in for the rest of each episode, so the policy can take
a gradient step after every few steps of the environment.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Rollout
from rl_mind.env import VecEnv
from rl_mind.experiment import AgentConfig, RunResult, Setup, main
from rl_mind.nn import build_encoder
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train A2C. Each field is a flag."""

    algorithm = "a2c"
    env: str = "CartPole-v1"
    steps: int = 307_200
    num_envs: int = 32
    eval_every: int = 15_360
    rollout_steps: int = 32  # Steps of each parallel environment between updates.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of each network.
    lr: float = 3e-3  # The first learning rate. It falls linearly to zero.
    gamma: float = 0.99  # The discount.
    lam: float = 1.0  # GAE's lambda, which trades bias (0) for variance (1).
    entropy_bonus: float = 0.001  # The weight of the policy's entropy in the objective.
    max_grad_norm: float = 0.5  # Longer gradients are shortened to this.
    reward_scale: float = 0.05  # Multiplies the rewards, so that the values are of order 1.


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


@torch.no_grad()
def estimate(rollout: Rollout, critic: nn.Module, config: Config) -> tuple[Tensor, Tensor]:
    """The advantages `A`, by `gae`, and the critic's targets `V(s) + A`, both `[T, B]`.

    The rewards are multiplied by `config.reward_scale`. The critic gives `[T, B, 1]`.
    """
    value, next_value = critic(rollout.obs).squeeze(-1), critic(rollout.next_obs).squeeze(-1)
    reward = rollout.reward * config.reward_scale
    ends = rollout.terminated, rollout.truncated
    advantage = gae(reward, value, next_value, *ends, config.gamma, config.lam)
    return advantage, advantage + value


def policy_loss(policy: Policy, rollout: Rollout, advantage: Tensor, config: Config) -> Tensor:
    """The mean of `-log π(a | s) A - c H`, where `H` is the policy's entropy.

    `a` is `rollout.action.value`, and `c` is `config.entropy_bonus`.
    """
    distribution = policy.distribution(rollout.obs)
    gain: Tensor = distribution.log_prob(rollout.action.value) * advantage
    entropy: Tensor = distribution.entropy()
    return -gain.mean() - config.entropy_bonus * entropy.mean()


def value_loss(critic: nn.Module, rollout: Rollout, target: Tensor) -> Tensor:
    """The mean of `(V(s) - y)²`, for the targets `y` `[T, B]`. The critic gives `[T, B, 1]`."""
    return nn.functional.mse_loss(critic(rollout.obs).squeeze(-1), target)


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="discrete")  # Seeds, the device, and parallel environments.
    policy = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    sizes = [*config.hidden, 1]
    critic = setup.module(build_encoder, setup.env.observation_space, sizes, nn.Tanh())
    weights = [*policy.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(weights, config.lr, fused=True)
    collector = RolloutCollector(setup.env, policy)

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(rollout: Rollout) -> None:
        advantage, target = estimate(rollout, critic, config)
        actor_loss = policy_loss(policy, rollout, advantage, config)
        critic_loss = value_loss(critic, rollout, target)
        optimizer.zero_grad()
        (actor_loss + 0.5 * critic_loss).backward()
        setup.clip_grad_norm_(weights, config.max_grad_norm)
        optimizer.step()
        run.log(actor_loss=actor_loss, critic_loss=critic_loss)

    with setup.run(policy, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            optimizer.param_groups[0]["lr"] = config.lr * (1 - run.steps / config.steps)
            update(collector.collect(config.rollout_steps))
    # Tests the best policy, and draws the learning curve. The values are for `rl-mind check`.
    return run.finish().with_value(lambda obs: critic(obs).squeeze(-1))


if __name__ == "__main__":
    main(train, Config)
