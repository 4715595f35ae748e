"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905).

The policy maximises return plus entropy, so it explores without added noise. The temperature α,
which weighs the two, is learned. As in TD3, the lower of two critics makes the target.
The defaults suit Pendulum on a CPU, and are not the paper's.
"""

import copy
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from rl_mind.actors import ContinuousActor, RandomActor
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action
from rl_mind.data import ReplayBuffer, Transitions
from rl_mind.env import VecEnv
from rl_mind.experiment import AgentConfig, RunResult, Setup, main
from rl_mind.nn import EnsembleMLP, TanhGaussian, build_mlp, soft_update


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train SAC. Each typed field is a flag, and the base class adds those that all runs share."""

    algorithm = "sac"  # The name of the run.
    env: str = "Pendulum-v1"
    steps: int = 10_000
    num_envs: int = 4  # Parallel environments. The paper has one.
    warmup: int = 1000  # Steps of uniformly random actions before learning starts.
    updates: int = 1  # Gradient steps after each step of the parallel environments.
    capacity: int = 200_000  # Transitions that the replay buffer keeps.
    batch_size: int = 128  # Transitions in each gradient step.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of each network.
    lr: float = 2e-3  # The learning rate.
    gamma: float = 0.98  # The discount.
    tau: float = 0.02  # How far the target critics move at each update.
    temperature: float = 0.2  # The first temperature (alpha). It is then learned.
    demonstrations: str | None = field(default=None, metadata={"omit_default": True})
    """A dataset's file, or a local Minari id. Half of each batch then comes from it."""


class Policy(ContinuousActor):
    """`π(a | s)`. The base class gives flat `features`, and the `scaler` from [-1, 1]."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__(env)
        self.net = build_mlp([self.n_features, *config.hidden, 2 * env.action_dim])

    def distribution(self, features: Tensor) -> TanhGaussian:
        mean, log_std = self.net(features).chunk(2, -1)
        return TanhGaussian(mean, log_std.clamp(-20, 2))  # Its log π has the correction for tanh.

    def forward(self, obs: Tensor) -> Action:  # In training. The scaler gives the action's bounds.
        return Action(self.scaler(self.distribution(self.features(obs)).rsample()))

    def act(self, obs: Tensor) -> Tensor:  # In evaluation.
        return self.scaler.forward(self.distribution(self.features(obs)).mode)


class Critic(nn.Module):
    """`Q1(s, a)` and `Q2(s, a)`, as one tensor `[2, N]`, from two independent MLPs."""

    def __init__(self, config: Config, n_inputs: int) -> None:
        super().__init__()
        self.net = EnsembleMLP([n_inputs, *config.hidden, 1], n_members=2)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([obs, action], -1))
        return values.squeeze(-1)

    def value(self, obs: Tensor, action: Tensor) -> Tensor:
        """`min_i Q_i(s, a)` `[N]`."""
        return self.forward(obs, action).amin(0)


def td_target(
    batch: Transitions, policy: Policy, critic: Critic, alpha: Tensor, config: Config
) -> Tensor:
    """`y = r + γ (min_i Q_i'(s', a') - α log π(a' | s'))` `[N]`, where `a' ~ π(· | s')`.

    `policy.distribution(s').rsample_with_log_prob()` gives `a'` and `log π`. `alpha` is `[N]`.
    `y = r` where `batch.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    action, log_prob = policy.distribution(batch.next_obs).rsample_with_log_prob()
    next_value = critic.value(batch.next_obs, action) - alpha * log_prob
    return batch.reward + config.gamma * next_value * ~batch.terminated


def value_loss(critic: Critic, batch: Transitions, target: Tensor) -> Tensor:
    """The mean of `(Q_i(s, a) - y)²` over the batch and critics. `a` is `batch.action.value`."""
    values = critic(batch.obs, batch.action.value)
    return nn.functional.mse_loss(values, target.expand_as(values))


def policy_loss(value: Tensor, log_prob: Tensor, alpha: Tensor) -> Tensor:
    """The mean of `α log π(a | s) - Q(s, a)`, for `a ~ π(· | s)`. `value` is `Q`. All are `[N]`."""
    return (alpha * log_prob - value).mean()


def temperature_loss(log_alpha: Tensor, entropy: Tensor, target_entropy: float) -> Tensor:
    """The mean of `log α (H - H_target)`, which has one term for each seed.

    The paper multiplies by α, which would shrink the steps with it.
    """
    return (log_alpha * (entropy - target_entropy)).mean()


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="bounded box")  # Seeds, the device, and parallel environments.
    policy = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    critic = setup.module(Critic, config, policy.n_features + setup.env.action_dim)
    target_critic = copy.deepcopy(critic)
    log_temperature = setup.parameter(torch.tensor(config.temperature).log())  # A learnt tensor.
    policy_weights = [*policy.parameters(), log_temperature]
    policy_optimizer = torch.optim.Adam(policy_weights, config.lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = setup.buffer(ReplayBuffer(config.capacity))  # One for each seed.
    sample = setup.sampler(buffer, config.demonstrations)  # By default, buffer.sample.
    collector = TransitionCollector(setup.env, RandomActor(setup.env.action_space))

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Transitions) -> None:
        with torch.no_grad():
            alpha = setup.per_row(log_temperature.exp(), len(batch))  # α, expanded to `[N]`.
            target = td_target(batch, policy, target_critic, alpha, config)
        critic_loss = value_loss(critic, batch, target)
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        action, log_prob = policy.distribution(batch.obs).rsample_with_log_prob()
        actor_loss = policy_loss(critic.value(batch.obs, action), log_prob, alpha)
        entropy = setup.mean(-log_prob.detach())  # The mean, for each seed apart.
        alpha_loss = temperature_loss(log_temperature, entropy, -setup.env.action_dim)  # -dim(A)
        policy_optimizer.zero_grad()  # The two losses share no weight, so it serves both.
        (actor_loss + alpha_loss).backward(inputs=policy_weights)  # Not into the critics.
        policy_optimizer.step()

        soft_update(critic, target_critic, config.tau)  # θ' ← τθ + (1 - τ)θ'
        run.log(critic_loss=critic_loss, entropy=entropy.mean(), temperature=alpha[0])

    def q_value(obs: Tensor, action: Tensor) -> Tensor:  # For `rl-mind check`.
        return critic.value(policy.features(obs), policy.scaler.unscale(action))

    with setup.run(policy, collector, q_value=q_value) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            if run.steps >= config.warmup:
                collector.actor = policy
            buffer.add(collector.collect(1))  # One transition from each parallel environment.
            for _ in range(config.updates if run.steps > config.warmup else 0):
                update(policy.prepare(sample(config.batch_size)))  # As features, and in [-1, 1].
    return run.finish()  # Tests the best policy, and draws the learning curve.


if __name__ == "__main__":
    main(train, Config)
