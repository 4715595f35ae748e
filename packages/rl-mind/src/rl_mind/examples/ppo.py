"""Proximal policy optimisation (Schulman et al., 2017), for discrete or continuous actions.

Collect a rollout, estimate how much better than expected each action was, and take a few epochs of
gradient steps that are clipped to keep the policy near the one that collected it.

Beyond the paper, and as is usual: observations and advantages are standardised, rewards scaled,
weights initialised orthogonally, and the gradient of both networks together clipped.
"""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Actor, StochasticAction, TensorStruct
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
    is_given,
    main,
    require_spaces,
    standard_env,
)
from rl_mind.nn import (
    ActionScaler,
    RewardNormalizer,
    RunningNormalizer,
    build_encoder,
    orthogonal_init,
)
from rl_mind.returns import gae
from rl_mind.stacking import Stack
from rl_mind.support import is_bounded, is_vector


@dataclass(frozen=True, kw_only=True)
class Config(StackConfig):
    """Train PPO. Acrobot, Pendulum, LunarLander, Hopper and MinAtar have tuned defaults."""

    env: str = "CartPole-v1"
    """A Gymnasium id, whose observations are arrays, images or dicts."""
    steps: Count = 32_768
    """How many environment steps to train for."""
    num_envs: Count = 32
    """How many copies of the environment step together."""
    rollout_steps: Count = 32
    """Steps of each copy between updates."""
    epochs: Count = 5
    """Passes over each rollout."""
    batch_size: Count = 256
    """Steps in each gradient step."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of the policy, and of the critic."""
    lr: Scale = 3e-3
    """The first learning rate. It falls linearly to zero."""
    gamma: Share = 0.99
    """The discount."""
    lam: Share = 0.95
    """GAE's trade between bias (0) and variance (1)."""
    clip: Limit = 0.2
    """An action's probability gains nothing by moving further in one update, as a ratio."""
    anneal_clip: bool = False
    """Let the clip range fall with the learning rate."""
    entropy_bonus: Scale = 0.0
    """The weight of the policy's entropy in the objective."""
    max_grad_norm: Limit = 0.5
    """Longer gradients are shortened to this."""
    reward_scale: Scale = 0.05
    """Multiplies the rewards, so that the critic's targets are of order 1."""
    normalize_rewards: bool = field(default=False, metadata={"omit_default": True})
    """Scale the rewards by the spread of the returns instead, which needs no tuning."""
    normalize: bool = True
    """Standardise vector observations by their running mean and variance."""
    eval_every: Count = 4096
    """Steps between evaluations."""
    eval_episodes: Count = 16
    """Episodes in each."""


TUNED = {
    config.env: config
    for config in [
        Config(),
        Config(env="Acrobot-v1", steps=122_880, eval_every=8192),
        Config(
            env="Pendulum-v1",
            steps=98_304,
            rollout_steps=64,
            epochs=10,
            gamma=0.95,
            lam=0.9,
            reward_scale=0.1,
        ),
        Config(
            env="LunarLander-v3",
            steps=983_040,
            num_envs=16,
            rollout_steps=128,
            epochs=6,
            batch_size=512,
            gamma=0.995,
            lam=0.97,
            reward_scale=0.02,
            eval_every=61_440,
            eval_episodes=12,
        ),
        Config(
            env="Hopper-v5",
            steps=999_424,
            num_envs=16,
            rollout_steps=128,
            epochs=10,
            batch_size=256,
            lr=1e-3,
            normalize_rewards=True,
            eval_every=40_960,
            eval_episodes=8,
        ),
        Config(
            env="MinAtar/",
            steps=1_998_848,
            rollout_steps=64,
            epochs=4,
            batch_size=512,
            hidden=(64,),
            lr=4e-3,
            entropy_bonus=0.01,
            normalize_rewards=True,
            eval_every=40_960,
            eval_episodes=32,
        ),
    ]
}


def tuned(config: Config) -> Config | None:
    """The defaults for the environment that the command line names."""
    found = TUNED.get(config.env) or TUNED.get(config.env.partition("/")[0] + "/")
    found = found or Config(normalize_rewards=True)  # It finds a scale where none was tuned.
    if config.normalize_rewards:
        config.refuse_flags("with --normalize-rewards", "reward_scale")
    return replace(found, normalize_rewards=False) if is_given("reward_scale") else found


@dataclass(frozen=True)
class Draw(StochasticAction):
    """An action, with the `raw` sample that `log_prob` describes, before scaling and clipping."""

    raw: Tensor


def network(inputs: int | Space[Any], sizes: list[int], output_gain: float) -> nn.Module:
    """An MLP, after convolutions if the observations hold images. Those usually go with ReLU."""
    activation = nn.Tanh() if isinstance(inputs, int) or is_vector(inputs) else nn.ReLU()
    return orthogonal_init(build_encoder(inputs, sizes, activation), output_gain=output_gain)


class Policy(Actor[Draw]):
    """What all kinds of policy share. The normaliser is saved and evaluated with it."""

    def __init__(self, config: Config, inputs: int | Space[Any], outputs: int) -> None:
        super().__init__()
        self.normalizer: nn.Module = nn.Identity()
        if not isinstance(inputs, int):
            config.refuse_flags("unless observations are one vector", "normalize")
        elif config.normalize:
            self.normalizer = RunningNormalizer(inputs)
        # A small last layer starts the policy off near uniform.
        self.net = network(inputs, [*config.hidden, outputs], output_gain=0.01)

    @abstractmethod
    def distribution(self, features: Tensor) -> Distribution:
        """Over the actions, given normalised observations `[N, ...]`."""


class CategoricalPolicy(Policy):
    def distribution(self, features: Tensor) -> Distribution:
        return Categorical(logits=self.net(features))

    def forward(self, obs: Tensor) -> Draw:
        distribution = self.distribution(self.normalizer(obs))
        choice = distribution.sample()
        return Draw(choice, distribution.log_prob(choice), raw=choice)

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(self.normalizer(obs))
        return logits.argmax(-1)


class MultiCategoricalPolicy(Policy):
    """Makes several independent choices, each among its own `counts` of options."""

    exists: Tensor

    def __init__(self, config: Config, inputs: int | Space[Any], counts: Tensor) -> None:
        super().__init__(config, inputs, counts.numel() * int(counts.max()))
        exists = torch.arange(int(counts.max())) < counts[..., None]  # `[*shape, most options]`.
        self.register_buffer("exists", exists, persistent=False)

    def logits(self, features: Tensor) -> Tensor:
        logits: Tensor = self.net(features).unflatten(-1, self.exists.shape)
        return logits.masked_fill(~self.exists, -torch.inf)

    def distribution(self, features: Tensor) -> Distribution:
        return Independent(Categorical(logits=self.logits(features)), self.exists.ndim - 1)

    def forward(self, obs: Tensor) -> Draw:
        distribution = self.distribution(self.normalizer(obs))
        choice = distribution.sample()
        return Draw(choice, distribution.log_prob(choice), raw=choice)

    def act(self, obs: Tensor) -> Tensor:
        return self.logits(self.normalizer(obs)).argmax(-1)


class GaussianPolicy(Policy):
    """Draws in units where the action's bounds are -1 and 1, or without bounds in its own."""

    low: Tensor
    high: Tensor

    def __init__(self, config: Config, inputs: int | Space[Any], space: Box) -> None:
        super().__init__(config, inputs, space.low.size)
        self.log_std = nn.Parameter(torch.zeros(space.low.size))
        self.scaler = ActionScaler(space, flat=True) if is_bounded(space) else None
        for name, bound in (("low", space.low), ("high", space.high)):
            self.register_buffer(name, torch.tensor(bound).float(), persistent=False)

    def distribution(self, features: Tensor) -> Distribution:
        return Independent(Normal(self.net(features), self.log_std.exp()), 1)

    def to_action(self, raw: Tensor) -> Tensor:
        if self.scaler is None:
            return raw.reshape(-1, *self.low.shape).clamp(self.low, self.high)
        action: Tensor = self.scaler(raw.clamp(-1, 1))
        return action

    def forward(self, obs: Tensor) -> Draw:
        distribution = self.distribution(self.normalizer(obs))
        raw = distribution.sample()
        return Draw(self.to_action(raw), distribution.log_prob(raw), raw)

    def act(self, obs: Tensor) -> Tensor:
        return self.to_action(self.net(self.normalizer(obs)))


@dataclass(frozen=True)
class Samples(TensorStruct):
    """What a gradient step needs. Every field is `[N, ...]`."""

    features: Tensor
    raw: Tensor
    log_prob: Tensor
    advantage: Tensor
    target: Tensor


@torch.no_grad()
def prepare(
    rollout: Rollout[Draw], policy: Policy, critic: nn.Module, config: Config, stack: Stack
) -> Samples:
    """Add advantages and the critic's targets to a `[T, B]` rollout, and flatten it."""
    features = policy.normalizer(rollout.obs)
    value = critic(features).squeeze(-1)
    next_value = critic(policy.normalizer(rollout.next_obs)).squeeze(-1)
    reward = rollout.reward * (1 if config.normalize_rewards else config.reward_scale)
    advantage = gae(
        reward, value, next_value, rollout.terminated, rollout.truncated, config.gamma, config.lam
    )
    standardised = stack.standardize(advantage)  # To a mean of 0 and a deviation of 1.
    action = rollout.action
    samples = Samples(features, action.raw, action.log_prob, standardised, advantage + value)
    return samples.map(lambda field: field.flatten(0, 1))


def policy_loss(policy: Policy, batch: Samples, clip: float, entropy_bonus: float) -> Tensor:
    """Minus the clipped objective (equation 7 of the paper), with a bonus for entropy."""
    distribution = policy.distribution(batch.features)
    ratio = (distribution.log_prob(batch.raw) - batch.log_prob).exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    objective = torch.min(ratio * batch.advantage, clipped * batch.advantage)
    return -(objective + entropy_bonus * distribution.entropy()).mean()


def value_loss(critic: nn.Module, batch: Samples) -> Tensor:
    """The critic's mean squared error."""
    return nn.functional.mse_loss(critic(batch.features).squeeze(-1), batch.target)


def state_value(policy: Policy, critic: nn.Module, obs: Tensor) -> Tensor:
    """`V(s)` `[N]`. Only `rl-mind check` uses it."""
    values: Tensor = critic(policy.normalizer(obs))
    return values.squeeze(-1)


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """`copies` of the environment for each seed, with other episodes for each `use`."""
    seeds = [derive_seed(seed, use) for seed in config.each_seed]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> Policy:
    require_spaces(
        env,
        observations=["box", "multi-discrete", "dict"],
        actions=["discrete", "multi-discrete", "real box"],
    )
    inputs = env.observation_dim if is_vector(env.observation_space) else env.observation_space
    space = env.action_space
    if isinstance(space, Box):
        return GaussianPolicy(config, inputs, space)
    if isinstance(space, Discrete):
        return CategoricalPolicy(config, inputs, env.n_actions)
    counts = getattr(space, "nvec", np.full(space.shape or (), 2))  # MultiBinary has 2 each.
    return MultiCategoricalPolicy(config, inputs, torch.tensor(counts, dtype=torch.long))


def train(config: Config) -> RunResult:
    stack = Stack(config.each_seed)  # An agent for each seed. Their rows take turns in a batch.
    env = make_env(config, config.num_envs, "train")
    policy = stack.module(make_actor, config, env).to(config.device)
    sizes = [*config.hidden, 1]
    critic = stack.module(network, env.observation_space, sizes, output_gain=1.0).to(config.device)
    scaler = stack.module(RewardNormalizer, config.gamma).to(config.device)
    weights = [*policy.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(weights, config.lr, eps=1e-5, fused=True)
    collector = RolloutCollector(env, policy)
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = StackedEvaluator(stack, eval_env, config.eval_every, ties="latest", cut=True)

    state = {"critic": critic, "optimizer": optimizer, "collector": collector}
    state |= {"reward_normalizer": scaler} if config.normalize_rewards else {}
    with TrainingRun("ppo", config, evaluator, policy, **state) as run:
        while run.running(steps := collector.steps // len(stack)):  # It also evaluates and saves.
            remaining = 1 - steps / config.steps
            optimizer.param_groups[0]["lr"] = config.lr * remaining
            clip = config.clip * (remaining if config.anneal_clip else 1)

            rollout = collector.collect(config.rollout_steps)
            if config.normalize_rewards:
                scaler.update(rollout.reward, rollout.done)
                rollout = replace(rollout, reward=scaler(rollout.reward))
            samples = prepare(rollout, policy, critic, config, stack)
            for _ in range(config.epochs):
                for batch in stack.minibatches(samples, config.batch_size):
                    actor_loss = policy_loss(policy, batch, clip, config.entropy_bonus)
                    critic_loss = value_loss(critic, batch)
                    optimizer.zero_grad()
                    stack.backward(actor_loss + 0.5 * critic_loss)  # The paper's c1 is 0.5 here.
                    stack.clip_grad_norm_(weights, config.max_grad_norm)
                    optimizer.step()
            # Only now, so that the update saw the observations as the collecting policy did.
            if isinstance(policy.normalizer, RunningNormalizer):
                policy.normalizer.update(rollout.obs)
            run.log(critic_loss=critic_loss, entropy=-samples.log_prob.mean())
    result = run.finish(make_env(config, TEST_EPISODES, "test"))
    return result.with_value(partial(state_value, policy, critic))


if __name__ == "__main__":
    main(train, Config, tuned)
