"""Soft actor-critic (Haarnoja et al., 2018, arXiv:1812.05905).

The policy maximises return plus entropy, so it explores without added noise. The temperature α,
which weighs the two, is learned. As in TD3, the lower of two critics makes the target.
"""

import copy
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from rl_mind.actors import RandomActor
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer, Transitions, sample_mixed
from rl_mind.datasets import load_demonstrations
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
from rl_mind.nn import (
    ActionScaler,
    EnsembleMLP,
    TanhGaussian,
    build_flattener,
    build_mlp,
    soft_update,
)
from rl_mind.stacking import Stack


@dataclass(frozen=True, kw_only=True)
class Config(StackConfig):
    """Train SAC."""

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
    temperature: Scale = 0.2
    """The first weight of the entropy. It is then learned."""
    demonstrations: str | None = field(default=None, metadata={"omit_default": True})
    """A dataset's file, or a local Minari id. Half of each batch then comes from it."""
    eval_every: Count = 1000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""


class Policy(Actor[Action]):
    """A Gaussian for each observation, squashed into the environment's bounds."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.flatten = build_flattener(env.observation_space)
        self.scaler = ActionScaler(env.action_space, flat=True)
        self.net = build_mlp([self.flatten.width, *hidden, 2 * env.action_dim])

    def distribution(self, obs: Tensor) -> TanhGaussian:
        mean, log_std = self.net(self.flatten(obs)).chunk(2, -1)
        return TanhGaussian(mean, log_std.clamp(-20, 2))

    def forward(self, obs: Tensor) -> Action:
        return Action(self.scaler(self.distribution(obs).rsample()))

    def act(self, obs: Tensor) -> Tensor:
        action: Tensor = self.scaler(self.distribution(obs).mode)
        return action


class Critic(nn.Module):
    """Two estimates `[2, N]` of the value of each action in [-1, 1], entropy included."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.flatten = build_flattener(env.observation_space)
        self.net = EnsembleMLP([self.flatten.width + env.action_dim, *hidden, 1], n_members=2)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([self.flatten(obs), action], -1))
        return values.squeeze(-1)


@torch.no_grad()
def td_target(
    batch: Transitions, policy: Policy, target_critic: Critic, temperature: Tensor, gamma: float
) -> Tensor:
    """`r + γ (min Q(s', a') - α log π(a' | s'))` `[N]`, where the policy draws `a'`."""
    action, log_prob = policy.distribution(batch.next_obs).rsample_with_log_prob()
    next_value: Tensor = target_critic(batch.next_obs, action).amin(0) - temperature * log_prob
    # A time limit is no termination: the state still has a value there.
    return batch.reward + gamma * next_value * ~batch.terminated


def value_loss(critic: Critic, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
    """The mean squared error of both critics."""
    values = critic(obs, action)
    return nn.functional.mse_loss(values, target.expand_as(values))


def policy_loss(
    policy: Policy, critic: Critic, obs: Tensor, temperature: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean of `α log π(a | s) - min Q(s, a)`, and `-log π` `[N]`."""
    action, log_prob = policy.distribution(obs).rsample_with_log_prob()
    value: Tensor = critic(obs, action).amin(0)
    return (temperature * log_prob - value).mean(), -log_prob.detach()


def temperature_loss(log_temperature: Tensor, entropy: Tensor, wanted_entropy: float) -> Tensor:
    """Lowers the temperature while the policy is more random than wanted, and else raises it.

    The paper has α where this has log α. Both rest at the same α, but this one's steps do not
    shrink with it.
    """
    return (log_temperature * (entropy - wanted_entropy)).mean()


def state_value(policy: Policy, critic: Critic, obs: Tensor) -> Tensor:
    """`min Q(s, a)` `[N]` of the likeliest action. Only `rl-mind check` uses it."""
    return critic.forward(obs, policy.distribution(obs).mode).amin(0)


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """`copies` of the environment for each seed, with other episodes for each `use`."""
    seeds = [derive_seed(seed, use) for seed in config.each_seed]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> Policy:
    require_spaces(env, observations=["box", "multi-discrete", "dict"], actions="bounded box")
    return Policy(env, config.hidden)


def demonstration_buffer(source: str, env: VecEnv, stack: Stack) -> ReplayBuffer:
    """A dataset's steps, for each seed. Sampling them apart follows Ball et al. (2023)."""
    steps = load_demonstrations(source, env)
    buffer = stack.buffer(ReplayBuffer(len(steps)))
    buffer.add(steps.map(lambda rows: rows.repeat_interleave(len(stack), 0)))
    return buffer


def train(config: Config) -> RunResult:
    stack = Stack(config.each_seed)  # An agent for each seed. Their rows take turns in a batch.
    env = make_env(config, config.num_envs, "train")
    policy = stack.module(make_actor, config, env).to(config.device)
    critic = stack.module(Critic, env, config.hidden).to(config.device)
    target_critic = copy.deepcopy(critic)
    log_temperature = stack.parameter(torch.tensor(config.temperature, device=config.device).log())
    wanted_entropy = -env.action_dim  # The usual rule of thumb, for actions in [-1, 1].
    policy_weights = [*policy.parameters(), log_temperature]
    policy_optimizer = torch.optim.Adam(policy_weights, config.lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = stack.buffer(ReplayBuffer(config.capacity))
    sample = buffer.sample
    if config.demonstrations:
        sample = partial(
            sample_mixed, demonstration_buffer(config.demonstrations, env, stack), buffer
        )
    warmup = config.warmup * len(stack)  # The collector counts the steps of all seeds.
    collector = TransitionCollector(env, RandomActor(env.action_space))
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = StackedEvaluator(stack, eval_env, config.eval_every, ties="latest", cut=True)

    state = {
        "critic": critic,
        "target_critic": target_critic,
        "log_temperature": log_temperature,
        "policy_optimizer": policy_optimizer,
        "critic_optimizer": critic_optimizer,
        "buffer": buffer,
        "collector": collector,
    }
    with TrainingRun("sac", config, evaluator, policy, **state) as run:
        while run.running(collector.steps // len(stack)):  # It also evaluates and saves.
            if collector.steps >= warmup:
                collector.actor = policy
            buffer.add(collector.collect(1))
            for _ in range(config.updates if collector.steps > warmup else 0):
                batch = sample(config.batch_size)
                temperature = stack.per_row(log_temperature.detach().exp(), len(batch))
                target = td_target(batch, policy, target_critic, temperature, config.gamma)
                action = policy.scaler.unscale(batch.action.value)
                critic_loss = value_loss(critic, batch.obs, action, target)
                critic_optimizer.zero_grad()
                stack.backward(critic_loss)
                critic_optimizer.step()

                actor_loss, entropy = policy_loss(policy, critic, batch.obs, temperature)
                alpha_loss = temperature_loss(log_temperature, stack.mean(entropy), wanted_entropy)
                policy_optimizer.zero_grad()
                # The two losses share no weight, so one optimiser serves both. With `inputs`, the
                # critics get no gradient from them.
                stack.backward(actor_loss + alpha_loss, inputs=policy_weights)
                policy_optimizer.step()

                soft_update(critic, target_critic, config.tau)
                run.log(critic_loss=critic_loss, entropy=entropy.mean(), temperature=temperature[0])
    result = run.finish(make_env(config, TEST_EPISODES, "test"))
    return result.with_value(partial(state_value, policy, critic))


if __name__ == "__main__":
    main(train, Config)
