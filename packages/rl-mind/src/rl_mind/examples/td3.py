"""Twin delayed DDPG (Fujimoto et al., 2018).

A policy that climbs a critic also climbs its errors. TD3 adds three remedies to DDPG: clipped
double Q-learning, target policy smoothing, and delayed updates of the policy.
The defaults suit Pendulum on a CPU, and are not the paper's.
"""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_mind.actors import ContinuousActor, GaussianNoise, RandomActor
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action
from rl_mind.data import ReplayBuffer, Transitions
from rl_mind.env import VecEnv
from rl_mind.experiment import AgentConfig, RunResult, Setup, main
from rl_mind.nn import EnsembleMLP, build_mlp, soft_update


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train TD3. Each typed field is a flag, and the base class adds those that all runs share."""

    algorithm = "td3"  # The name of the run.
    env: str = "Pendulum-v1"
    steps: int = 10_000
    num_envs: int = 4  # Parallel environments. The paper has one.
    warmup: int = 1000  # Steps of uniformly random actions before learning starts.
    updates: int = 1  # Gradient steps after each step of the parallel environments.
    capacity: int = 200_000  # Transitions that the replay buffer keeps.
    batch_size: int = 128  # Transitions in each gradient step.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of each network.
    lr: float = 2e-3  # The learning rate of the critics.
    policy_lr: float = 2e-3  # The learning rate of the policy.
    gamma: float = 0.98  # The discount.
    tau: float = 0.04  # How far the target networks move at each of their updates.
    noise: float = 0.2  # The standard deviation of the exploration noise, for actions in [-1, 1].
    target_noise: float = 0.2  # The standard deviation (sigma) of target policy smoothing.
    target_noise_clip: float = 0.5  # The limit c of the smoothing noise.
    policy_delay: int = 2  # Updates of the critics for each one of the policy and the targets.
    reward_scale: float = 1.0  # Multiplies the rewards.
    normalize: bool = False  # Standardise observations by their running mean and variance.
    measure_bias: bool = False  # Log how far Q exceeds the real returns, at each evaluation.


class Policy(ContinuousActor):
    """`net` is `μ(s)`. The base class gives flat `features`, and the `scaler` from [-1, 1]."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__(env, config.normalize)
        sizes = [self.n_features, *config.hidden, env.action_dim]
        self.net = build_mlp(sizes, nn.ReLU(), output_activation=nn.Tanh())

    def forward(self, obs: Tensor) -> Action:
        return Action(self.scaler(self.net(self.features(obs))))  # Scaled to the action's bounds.


class Critic(nn.Module):
    """`Q1(s, a)` and `Q2(s, a)`, as one tensor `[2, N]`, from two independent MLPs."""

    def __init__(self, n_inputs: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.net = EnsembleMLP([n_inputs, *hidden, 1], n_members=2)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([obs, action], -1))
        return values.squeeze(-1)


@torch.no_grad()
def td_target(batch: Transitions, policy: nn.Module, critic: Critic, config: Config) -> Tensor:
    """`y = r + γ min_i Q_i(s', μ(s') + clip(N(0, σ), -c, c))` `[N]`, by the target networks.

    `policy` is `μ`. The noisy action is clipped to [-1, 1], and `r` is scaled by `reward_scale`.
    `y = r` where `batch.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    action = policy(batch.next_obs)
    noise = config.target_noise * torch.randn_like(action)
    noise = noise.clamp(-config.target_noise_clip, config.target_noise_clip)
    next_value: Tensor = critic(batch.next_obs, (action + noise).clamp(-1, 1)).amin(0)
    return config.reward_scale * batch.reward + config.gamma * next_value * ~batch.terminated


def value_loss(critic: Critic, batch: Transitions, target: Tensor) -> Tensor:
    """The mean of `(Q_i(s, a) - y)²` over the batch and critics. `a` is `batch.action.value`."""
    values = critic(batch.obs, batch.action.value)
    return nn.functional.mse_loss(values, target.expand_as(values))


def policy_loss(policy: nn.Module, critic: Critic, obs: Tensor) -> Tensor:
    """The mean of `-Q1(s, μ(s))`, where `policy` is `μ`."""
    values: Tensor = critic(obs, policy(obs))
    return -values[0].mean()


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="bounded box")  # Seeds, the device, and parallel environments.
    policy = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    critic = setup.module(Critic, policy.n_features + setup.env.action_dim, config.hidden)
    target_policy, target_critic = copy.deepcopy(policy.net), copy.deepcopy(critic)
    policy_weights = list(policy.parameters())
    policy_optimizer = torch.optim.Adam(policy_weights, config.policy_lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = setup.buffer(ReplayBuffer(config.capacity))  # One for each seed.
    low, high = policy.scaler.low, policy.scaler.high  # The noisy action is clipped to these.
    explorer = GaussianNoise(policy, config.noise * (high - low) / 2, low=low, high=high)
    collector = TransitionCollector(setup.env, RandomActor(setup.env.action_space))
    counts = {"updates": 0}  # A checkpoint keeps this, with the networks, optimisers and buffer.

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Transitions, is_policy_due: bool) -> None:
        target = td_target(batch, target_policy, target_critic, config)
        critic_loss = value_loss(critic, batch, target)
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        if is_policy_due:
            actor_loss = policy_loss(policy.net, critic, batch.obs)
            policy_optimizer.zero_grad()
            actor_loss.backward(inputs=policy_weights)  # Not into the critics.
            policy_optimizer.step()
            soft_update(policy.net, target_policy, config.tau)  # θ' ← τθ + (1 - τ)θ'
            soft_update(critic, target_critic, config.tau)
            run.log(critic_loss=critic_loss, value=-actor_loss)  # To TensorBoard. `run` is below.

    def q_value(obs: Tensor, action: Tensor) -> Tensor:  # For --measure-bias and `rl-mind check`.
        values: Tensor = critic(policy.features(obs), policy.scaler.unscale(action))
        return values[0] / config.reward_scale

    with setup.run(policy, collector, q_value=q_value, counts=counts) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            if run.steps >= config.warmup:
                collector.actor = explorer
            step = collector.collect(1)  # One transition from each parallel environment.
            buffer.add(step)
            policy.observe(step.obs)  # Updates the running mean and variance, with --normalize.
            for _ in range(config.updates if run.steps > config.warmup else 0):
                counts["updates"] += 1
                batch = policy.prepare(buffer.sample(config.batch_size))  # Actions go to [-1, 1].
                update(batch, counts["updates"] % config.policy_delay == 0)
    return run.finish()  # Tests the best policy, and draws the learning curve.


if __name__ == "__main__":
    main(train, Config)
