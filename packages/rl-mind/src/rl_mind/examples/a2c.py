"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016).

REINFORCE with a critic. The critic stands in for the rest of each episode, so the policy can take
a gradient step after every few steps of the environment.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import Rollout
from rl_mind.env import VecEnv
from rl_mind.evaluation import StackedEvaluator
from rl_mind.experiment import (
    TEST_EPISODES,
    Count,
    Limit,
    RunResult,
    Scale,
    Share,
    StackConfig,
    TrainingRun,
    derive_seed,
    main,
    require_spaces,
    standard_env,
)
from rl_mind.nn import build_encoder
from rl_mind.returns import gae
from rl_mind.stacking import Stack


@dataclass(frozen=True, kw_only=True)
class Config(StackConfig):
    """Train A2C."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with discrete actions. Observations are arrays or dicts."""
    steps: Count = 307_200
    """How many environment steps to train for."""
    num_envs: Count = 32
    """How many copies of the environment step together."""
    rollout_steps: Count = 32
    """Steps of each copy between updates."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of each network."""
    lr: Scale = 3e-3
    """The first learning rate. It falls linearly to zero."""
    gamma: Share = 0.99
    """The discount."""
    lam: Share = 1.0
    """GAE's trade between bias (0) and variance (1)."""
    entropy_bonus: Scale = 0.001
    """The weight of the policy's entropy in the objective."""
    max_grad_norm: Limit = 0.5
    """Longer gradients are shortened to this."""
    reward_scale: Scale = 0.05
    """Multiplies the rewards, so that the critic's targets are of order 1."""
    eval_every: Count = 15_360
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


@torch.no_grad()
def estimate(rollout: Rollout, critic: nn.Module, config: Config) -> tuple[Tensor, Tensor]:
    """The advantages and the critic's targets, both `[T, B]`."""
    value, next_value = critic(rollout.obs).squeeze(-1), critic(rollout.next_obs).squeeze(-1)
    reward = rollout.reward * config.reward_scale
    advantage = gae(
        reward, value, next_value, rollout.terminated, rollout.truncated, config.gamma, config.lam
    )
    return advantage, advantage + value


def policy_loss(policy: Policy, rollout: Rollout, advantage: Tensor, config: Config) -> Tensor:
    """Minus the mean of `log π(a | s) * advantage`, with a bonus for entropy."""
    distribution = policy.distribution(rollout.obs)
    gain: Tensor = distribution.log_prob(rollout.action.value) * advantage
    entropy: Tensor = distribution.entropy()
    return -gain.mean() - config.entropy_bonus * entropy.mean()


def value_loss(critic: nn.Module, rollout: Rollout, target: Tensor) -> Tensor:
    """The critic's mean squared error."""
    return nn.functional.mse_loss(critic(rollout.obs).squeeze(-1), target)


def state_value(critic: nn.Module, obs: Tensor) -> Tensor:
    """`V(s)` `[N]`. Only `rl-mind check` uses it."""
    values: Tensor = critic(obs)
    return values.squeeze(-1)


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """`copies` of the environment for each seed, with other episodes for each `use`."""
    seeds = [derive_seed(seed, use) for seed in config.each_seed]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> Policy:
    require_spaces(env, observations=["box", "multi-discrete", "dict"], actions="discrete")
    return Policy(env, config.hidden)


def train(config: Config) -> RunResult:
    stack = Stack(config.each_seed)  # An agent for each seed. Their rows take turns in a batch.
    env = make_env(config, config.num_envs, "train")
    policy = stack.module(make_actor, config, env).to(config.device)
    sizes = [*config.hidden, 1]
    critic = stack.module(build_encoder, env.observation_space, sizes, nn.Tanh()).to(config.device)
    weights = [*policy.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(weights, config.lr, fused=True)
    collector = RolloutCollector(env, policy)
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = StackedEvaluator(stack, eval_env, config.eval_every, ties="latest", cut=True)

    state = {"critic": critic, "optimizer": optimizer, "collector": collector}
    with TrainingRun("a2c", config, evaluator, policy, **state) as run:
        while run.running(steps := collector.steps // len(stack)):  # It also evaluates and saves.
            optimizer.param_groups[0]["lr"] = config.lr * (1 - steps / config.steps)
            rollout = collector.collect(config.rollout_steps)
            advantage, target = estimate(rollout, critic, config)
            actor_loss = policy_loss(policy, rollout, advantage, config)
            critic_loss = value_loss(critic, rollout, target)
            optimizer.zero_grad()
            stack.backward(actor_loss + 0.5 * critic_loss)
            stack.clip_grad_norm_(weights, config.max_grad_norm)
            optimizer.step()
            run.log(actor_loss=actor_loss, critic_loss=critic_loss)
    result = run.finish(make_env(config, TEST_EPISODES, "test"))
    return result.with_value(partial(state_value, critic))


if __name__ == "__main__":
    main(train, Config)
