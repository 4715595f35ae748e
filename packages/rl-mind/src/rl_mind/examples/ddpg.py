"""Deep deterministic policy gradient (Lillicrap et al., 2016).

A critic learns the value of actions from replayed steps, and the policy climbs the critic's slope.
Slowly moving target networks give the critic its targets.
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
from rl_mind.nn import build_mlp, soft_update


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train DDPG. Each typed field is a flag, and the base class adds those that all runs share."""

    algorithm = "ddpg"  # The name of the run.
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
    tau: float = 0.02  # How far the target networks move at each update.
    noise: float = 0.2  # The standard deviation of the exploration noise, for actions in [-1, 1].
    measure_bias: bool = False  # Log how far Q exceeds the real returns, at each evaluation.


class Policy(ContinuousActor):
    """`net` is `μ(s)`. The base class gives flat `features`, and the `scaler` from [-1, 1]."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__(env)
        sizes = [self.n_features, *config.hidden, env.action_dim]
        self.net = build_mlp(sizes, nn.ReLU(), output_activation=nn.Tanh())

    def forward(self, obs: Tensor) -> Action:
        return Action(self.scaler(self.net(self.features(obs))))  # Scaled to the action's bounds.


class Critic(nn.Module):
    """`Q(s, a)` `[N]`: the value of taking each action, and following the policy from there."""

    def __init__(self, n_inputs: int, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.net = build_mlp([n_inputs, *hidden, 1])

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([obs, action], -1))
        return values.squeeze(-1)


@torch.no_grad()
def td_target(batch: Transitions, policy: Policy, critic: Critic, gamma: float) -> Tensor:
    """`y = r + γ Q'(s', μ'(s'))` `[N]`, by the target networks. `μ'` is `policy.net`.

    `y = r` where `batch.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    next_value: Tensor = critic(batch.next_obs, policy.net(batch.next_obs))
    return batch.reward + gamma * next_value * ~batch.terminated


def value_loss(critic: Critic, batch: Transitions, target: Tensor) -> Tensor:
    """The mean of `(Q(s, a) - y)²`, where `a` is `batch.action.value`."""
    return nn.functional.mse_loss(critic(batch.obs, batch.action.value), target)


def policy_loss(policy: Policy, critic: Critic, obs: Tensor) -> Tensor:
    """The mean of `-Q(s, μ(s))`. `μ` is `policy.net`, as the critic takes actions in [-1, 1]."""
    value: Tensor = critic(obs, policy.net(obs))
    return -value.mean()


make_actor = Policy  # `rl-mind play` builds the policy under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="bounded box")  # Seeds, the device, and parallel environments.
    policy = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    critic = setup.module(Critic, policy.n_features + setup.env.action_dim, config.hidden)
    target_policy, target_critic = copy.deepcopy(policy), copy.deepcopy(critic)
    policy_weights = list(policy.parameters())
    policy_optimizer = torch.optim.Adam(policy_weights, config.lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = setup.buffer(ReplayBuffer(config.capacity))  # One for each seed.
    low, high = policy.scaler.low, policy.scaler.high  # The noisy action is clipped to these.
    explorer = GaussianNoise(policy, config.noise * (high - low) / 2, low=low, high=high)
    collector = TransitionCollector(setup.env, RandomActor(setup.env.action_space))

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Transitions) -> None:
        target = td_target(batch, target_policy, target_critic, config.gamma)
        critic_loss = value_loss(critic, batch, target)
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()

        actor_loss = policy_loss(policy, critic, batch.obs)
        policy_optimizer.zero_grad()
        actor_loss.backward(inputs=policy_weights)  # Not into the critic.
        policy_optimizer.step()

        soft_update(policy, target_policy, config.tau)  # θ' ← τθ + (1 - τ)θ'
        soft_update(critic, target_critic, config.tau)
        run.log(critic_loss=critic_loss, value=-actor_loss)

    def q_value(obs: Tensor, action: Tensor) -> Tensor:  # For --measure-bias and `rl-mind check`.
        return critic.forward(policy.features(obs), policy.scaler.unscale(action))

    with setup.run(policy, collector, q_value=q_value) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            if run.steps >= config.warmup:
                collector.actor = explorer
            buffer.add(collector.collect(1))  # One transition from each parallel environment.
            for _ in range(config.updates if run.steps > config.warmup else 0):
                batch = buffer.sample(config.batch_size)
                update(policy.prepare(batch))  # Observations to features, actions to [-1, 1].
    return run.finish()  # Tests the best policy, and draws the learning curve.


if __name__ == "__main__":
    main(train, Config)
