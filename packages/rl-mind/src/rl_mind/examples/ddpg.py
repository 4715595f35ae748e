"""Deep deterministic policy gradient (Lillicrap et al., 2016).

A critic learns the value of actions from replayed steps, and the policy climbs the critic's slope.
Slowly moving copies of both give the critic its targets.
"""

import copy
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from rl_mind.actors import GaussianNoise, RandomActor
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer, Transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import StackedEvaluator
from rl_mind.experiment import (
    TEST_EPISODES,
    Count,
    Index,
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
from rl_mind.nn import ActionScaler, build_flattener, build_mlp, soft_update
from rl_mind.stacking import Stack


@dataclass(frozen=True, kw_only=True)
class Config(StackConfig):
    """Train DDPG."""

    env: str = "Pendulum-v1"
    """A Gymnasium id, with bounded continuous actions. Observations are arrays or dicts."""
    steps: Count = 10_000
    """How many environment steps to train for."""
    num_envs: Count = 4
    """How many copies of the environment step together."""
    updates: Count = 1
    """Gradient steps after each step of all copies."""
    warmup: Index = 1000
    """Steps of uniformly random actions before learning starts."""
    capacity: Count = 200_000
    """How many transitions the replay buffer keeps."""
    batch_size: Count = 128
    """Transitions in each gradient step."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of each network."""
    lr: Scale = 2e-3
    """The learning rate."""
    gamma: Share = 0.98
    """The discount."""
    tau: Share = 0.02
    """How far the target networks follow at each of their updates."""
    noise: Scale = 0.2
    """The exploration noise, as a share of the way from the middle action to a bound."""
    measure_bias: bool = False
    """Record how far the critic's values exceed the real returns, as the metric `bias`."""
    eval_every: Count = 1000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""


class Policy(Actor[Action]):
    """One action for each observation, squashed into the environment's bounds."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.flatten = build_flattener(env.observation_space)
        self.scaler = ActionScaler(env.action_space, flat=True)
        self.net = build_mlp([self.flatten.width, *hidden, env.action_dim], nn.ReLU(), nn.Tanh())

    def forward(self, obs: Tensor) -> Action:
        return Action(self.scaler(self.unscaled(obs)))

    def unscaled(self, obs: Tensor) -> Tensor:
        """The actions `[N, action_dim]`, in [-1, 1]."""
        action: Tensor = self.net(self.flatten(obs))
        return action


class Critic(nn.Module):
    """The value `[N]` of taking each action in [-1, 1], and following the policy from there."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.flatten = build_flattener(env.observation_space)
        self.net = build_mlp([self.flatten.width + env.action_dim, *hidden, 1])

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([self.flatten(obs), action], -1))
        return values.squeeze(-1)


@torch.no_grad()
def td_target(batch: Transitions, policy: Policy, critic: Critic, gamma: float) -> Tensor:
    """`r + γ Q(s', μ(s'))` `[N]`, by the target networks."""
    next_value: Tensor = critic(batch.next_obs, policy.unscaled(batch.next_obs))
    # A time limit is no termination: the state still has a value there.
    return batch.reward + gamma * next_value * ~batch.terminated


def value_loss(critic: Critic, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
    """The critic's mean squared error."""
    return nn.functional.mse_loss(critic(obs, action), target)


def policy_loss(policy: Policy, critic: Critic, obs: Tensor) -> Tensor:
    """Minus the mean of `Q(s, μ(s))`."""
    value: Tensor = critic(obs, policy.unscaled(obs))
    return -value.mean()


def state_value(policy: Policy, critic: Critic, obs: Tensor) -> Tensor:
    """`Q(s, μ(s))` `[N]`. Only `rl-mind check` uses it."""
    return critic.forward(obs, policy.unscaled(obs))


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """`copies` of the environment for each seed, with other episodes for each `use`."""
    seeds = [derive_seed(seed, use) for seed in config.each_seed]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> Policy:
    require_spaces(env, observations=["box", "multi-discrete", "dict"], actions="bounded box")
    return Policy(env, config.hidden)


def train(config: Config) -> RunResult:
    stack = Stack(config.each_seed)  # An agent for each seed. Their rows take turns in a batch.
    env = make_env(config, config.num_envs, "train")
    policy = stack.module(make_actor, config, env).to(config.device)
    critic = stack.module(Critic, env, config.hidden).to(config.device)
    target_policy, target_critic = copy.deepcopy(policy), copy.deepcopy(critic)
    policy_weights = list(policy.parameters())
    policy_optimizer = torch.optim.Adam(policy_weights, config.lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = stack.buffer(ReplayBuffer(config.capacity))
    warmup = config.warmup * len(stack)  # The collector counts the steps of all seeds.
    low, high = policy.scaler.low, policy.scaler.high
    explorer = GaussianNoise(policy, config.noise * (high - low) / 2, low=low, high=high)
    collector = TransitionCollector(env, RandomActor(env.action_space))
    eval_env = make_env(config, config.eval_episodes, "eval")

    def bias(actor: Policy) -> dict[str, list[float]]:
        def value(obs: Tensor, action: Tensor) -> Tensor:
            return critic.forward(obs, actor.scaler.unscale(action))

        return {"bias": [each.mean for each in evaluator.critic_bias(actor, value, config.gamma)]}

    metrics = bias if config.measure_bias else None
    evaluator = StackedEvaluator(
        stack, eval_env, config.eval_every, metrics=metrics, ties="latest", cut=True
    )

    state = {
        "critic": critic,
        "target_policy": target_policy,
        "target_critic": target_critic,
        "policy_optimizer": policy_optimizer,
        "critic_optimizer": critic_optimizer,
        "buffer": buffer,
        "collector": collector,
    }
    with TrainingRun("ddpg", config, evaluator, policy, **state) as run:
        while run.running(collector.steps // len(stack)):  # It also evaluates and saves.
            if collector.steps >= warmup:
                collector.actor = explorer
            buffer.add(collector.collect(1))
            for _ in range(config.updates if collector.steps > warmup else 0):
                batch = buffer.sample(config.batch_size)
                target = td_target(batch, target_policy, target_critic, config.gamma)
                action = policy.scaler.unscale(batch.action.value)
                critic_loss = value_loss(critic, batch.obs, action, target)
                critic_optimizer.zero_grad()
                stack.backward(critic_loss)
                critic_optimizer.step()

                actor_loss = policy_loss(policy, critic, batch.obs)
                policy_optimizer.zero_grad()
                stack.backward(actor_loss, inputs=policy_weights)  # Not into the critic.
                policy_optimizer.step()

                soft_update(policy, target_policy, config.tau)
                soft_update(critic, target_critic, config.tau)
                run.log(critic_loss=critic_loss, value=-actor_loss)
    result = run.finish(make_env(config, TEST_EPISODES, "test"))
    return result.with_value(partial(state_value, policy, critic))


if __name__ == "__main__":
    main(train, Config)
