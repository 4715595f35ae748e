"""Proximal policy optimisation (Schulman et al., 2017), for discrete or continuous actions.

Collect a rollout, estimate how much better than expected each action was, and take a few epochs of
gradient steps that are clipped to keep the policy near the one that collected it.

Beyond the paper, and as is usual: observations and advantages are standardised, rewards scaled,
weights initialised orthogonally, and the gradient of both networks together clipped.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Independent, Normal

from rl_mind.collectors import RolloutCollector
from rl_mind.core import Actor, StochasticAction
from rl_mind.data import Rollout
from rl_mind.env import VecEnv
from rl_mind.experiment import AgentConfig, RunResult, Setup, main
from rl_mind.nn import (
    ActionDecoder,
    RewardNormalizer,
    build_encoder,
    build_normalizer,
    orthogonal_init,
)
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train PPO. Beyond CartPole, an environment has tuned defaults or --normalize-rewards."""

    algorithm = "ppo"
    env: str = "CartPole-v1"
    steps: int = 32_768
    num_envs: int = 32
    eval_every: int = 4096
    eval_episodes: int = 16
    rollout_steps: int = 32  # Steps of each parallel environment between updates.
    epochs: int = 5  # Passes over each rollout.
    batch_size: int = 256  # Steps in each gradient step.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of the policy, and of the critic.
    lr: float = 3e-3  # The first learning rate. It falls linearly to zero.
    gamma: float = 0.99  # The discount.
    lam: float = 0.95  # GAE's lambda, which trades bias (0) for variance (1).
    clip: float = 0.2  # The clip range (epsilon) of the probability ratio.
    anneal_clip: bool = False  # Let the clip range fall with the learning rate.
    entropy_bonus: float = 0.0  # The weight of the policy's entropy in the objective.
    max_grad_norm: float = 0.5  # Longer gradients are shortened to this.
    normalize: bool = True  # Standardise vector observations by their running mean and variance.
    reward_scale: float = 0.05  # Multiplies the rewards, so that the values are of order 1.
    normalize_rewards: bool = field(default=False, metadata={"omit_default": True})
    """Scale the rewards by the spread of the returns instead, which needs no tuning."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.normalize_rewards:
            self.refuse_flags("with --normalize-rewards", "reward_scale")


@dataclass(frozen=True)
class Draw(StochasticAction):  # It has the environment's action as `value`, and a `log_prob`.
    raw: Tensor  # The sample that `log_prob` describes, before it is clipped and scaled.


def network(env: VecEnv, sizes: list[int], output_gain: float) -> nn.Module:
    """An MLP, after convolutions if the observations hold images. Those usually go with ReLU."""
    space = env.observation_space
    activation = nn.Tanh() if isinstance(space, Box) and len(space.shape) == 1 else nn.ReLU()
    return orthogonal_init(build_encoder(space, sizes, activation), output_gain=output_gain)


class Policy(Actor[Draw]):
    """`π(a | s)`. The decoder turns its samples into the environment's actions."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.normalizer = build_normalizer(env.observation_space, config.normalize)
        if isinstance(self.normalizer, nn.Identity) and config.normalize:
            config.refuse_flags("unless observations are one vector", "normalize")
        self.decoder = ActionDecoder(env.action_space)  # Its width counts the logits or the means.
        # A small last layer starts the policy off near uniform.
        self.net = network(env, [*config.hidden, self.decoder.width], output_gain=0.01)
        self.log_std = nn.Parameter(torch.zeros(env.action_dim)) if env.is_continuous else None

    def distribution(self, features: Tensor) -> Distribution:
        outputs = self.net(features)
        if self.log_std is not None:
            return Independent(Normal(outputs, self.log_std.exp()), 1)
        choices = Categorical(logits=self.decoder.logits(outputs))
        return Independent(choices, self.decoder.choice_dims)  # MultiDiscrete makes several.

    def forward(self, obs: Tensor) -> Draw:  # In training.
        distribution = self.distribution(self.normalizer(obs))
        raw = distribution.sample()
        return Draw(self.decoder(raw), distribution.log_prob(raw), raw)

    def act(self, obs: Tensor) -> Tensor:  # In evaluation.
        return self.decoder.likeliest(self.net(self.normalizer(obs)))


@dataclass(frozen=True)
class Samples(StochasticAction):
    """What a gradient step needs. Here, `value` is the raw action that `log_prob` describes."""

    features: Tensor  # The normalised observations.
    advantage: Tensor
    target: Tensor


def estimate(
    rollout: Rollout[Draw], reward: Tensor, state_value: Callable[[Tensor], Tensor], config: Config
) -> tuple[Tensor, Tensor]:
    """The advantages `A`, by `gae`, and the critic's targets `V(s) + A`, both `[T, B]`.

    `reward` holds the rollout's rewards, scaled. `state_value(obs)` is `V` `[T, B]`.
    """
    value, next_value = state_value(rollout.obs), state_value(rollout.next_obs)
    ends = rollout.terminated, rollout.truncated
    advantage = gae(reward, value, next_value, *ends, config.gamma, config.lam)
    return advantage, advantage + value


def policy_loss(policy: Policy, batch: Samples, clip: Tensor, entropy_bonus: float) -> Tensor:
    """The mean of `-min(r A, clip(r, 1 - ε, 1 + ε) A) - c H`, where `r = π(a|s) / π_old(a|s)`.

    `π` is `policy.distribution(batch.features)`, and `H` its entropy. `a` is `batch.value`, and
    `log π_old(a|s)` is `batch.log_prob`. `ε` is `clip`, and `c` is `entropy_bonus`.
    """
    distribution = policy.distribution(batch.features)
    ratio = (distribution.log_prob(batch.value) - batch.log_prob).exp()
    clipped = ratio.clamp(1 - clip, 1 + clip)
    objective = torch.min(ratio * batch.advantage, clipped * batch.advantage)
    return -(objective + entropy_bonus * distribution.entropy()).mean()


def value_loss(critic: nn.Module, batch: Samples) -> Tensor:
    """The mean of `(V(s) - batch.target)²`. The critic takes `features`, and gives `[N, 1]`."""
    return nn.functional.mse_loss(critic(batch.features).squeeze(-1), batch.target)


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions=["discrete", "multi-discrete", "real box"])
    policy = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    critic = setup.module(network, setup.env, [*config.hidden, 1], output_gain=1.0)
    reward_normalizer = None
    if config.normalize_rewards:
        reward_normalizer = setup.module(RewardNormalizer, config.gamma)
    weights = [*policy.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(weights, config.lr, eps=1e-5, fused=True)
    collector = RolloutCollector(setup.env, policy)

    def state_value(obs: Tensor) -> Tensor:
        values: Tensor = critic(policy.normalizer(obs))
        return values.squeeze(-1)

    @torch.no_grad()
    def prepare(rollout: Rollout[Draw]) -> Samples:
        """Add GAE's advantages and the critic's targets to a `[T, B]` rollout, and flatten it."""
        reward = rollout.reward * config.reward_scale
        if reward_normalizer is not None:
            reward_normalizer.update(rollout.reward, rollout.done)
            reward = reward_normalizer(rollout.reward)
        advantage, target = estimate(rollout, reward, state_value, config)
        action, features = rollout.action, policy.normalizer(rollout.obs)
        standardised = setup.standardize(advantage)  # To a mean of 0 and a deviation of 1.
        samples = Samples(action.raw, action.log_prob, features, standardised, target)
        return samples.map(lambda field: field.flatten(0, 1))

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Samples, clip: Tensor) -> None:
        actor_loss = policy_loss(policy, batch, clip, config.entropy_bonus)
        critic_loss = value_loss(critic, batch)
        optimizer.zero_grad()
        (actor_loss + 0.5 * critic_loss).backward()  # The paper's c1 is 0.5 here.
        setup.clip_grad_norm_(weights, config.max_grad_norm)
        optimizer.step()
        run.log(critic_loss=critic_loss)

    with setup.run(policy, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            remaining = 1 - run.steps / config.steps
            optimizer.param_groups[0]["lr"] = config.lr * remaining
            rollout = collector.collect(config.rollout_steps)
            samples = prepare(rollout)
            # A tensor, since each new number would need a new recording of `update`.
            clip = samples.target.new_tensor(config.clip * (remaining if config.anneal_clip else 1))
            for _ in range(config.epochs):
                for batch in setup.minibatches(samples, config.batch_size):
                    update(batch, clip)
            policy.normalizer.update(rollout.obs)  # Only now, or the first ratios would not be 1.
            run.log(entropy=-samples.log_prob.mean())
    return run.finish().with_value(state_value)  # The values are for `rl-mind check`.


if __name__ == "__main__":
    main(train, Config)
