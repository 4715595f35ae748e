"""Twin delayed DDPG (Fujimoto et al., 2018).

A policy that climbs a critic also climbs its errors. TD3 adds three remedies to DDPG: the lower of
two critics makes the target, the target's action is blurred, and the policy is updated less often.
"""

import copy
from dataclasses import dataclass, replace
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
from rl_mind.nn import (
    ActionScaler,
    EnsembleMLP,
    RunningNormalizer,
    build_flattener,
    build_mlp,
    soft_update,
)
from rl_mind.stacking import Stack


@dataclass(frozen=True, kw_only=True)
class Config(StackConfig):
    """Train TD3. CartPoleContinuous-v1 has tuned defaults of its own."""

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
    normalize: bool = False
    """Standardise the observations by their running mean and variance."""
    lr: Scale = 2e-3
    """The critics' learning rate."""
    policy_lr: Scale = 2e-3
    """The policy's."""
    gamma: Share = 0.98
    """The discount."""
    reward_scale: Scale = 1.0
    """Multiplies the rewards, so that the values to learn are of a handy size."""
    tau: Share = 0.04
    """How far the target networks follow at each of their updates."""
    noise: Scale = 0.2
    """The exploration noise, as a share of the way from the middle action to a bound."""
    target_noise: Scale = 0.2
    """The blur of the target's action, in the same units."""
    target_noise_clip: Limit = 0.5
    """The most that it may move an action."""
    policy_delay: Count = 2
    """Updates of the critics for each one of the policy and the targets."""
    measure_bias: bool = False
    """Record how far the critic's values exceed the real returns, as the metric `bias`."""
    eval_every: Count = 1000
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""


TUNED = {
    "CartPoleContinuous-v1": Config(
        env="CartPoleContinuous-v1",
        steps=30_000,
        num_envs=8,
        normalize=True,
        policy_lr=1e-3,
        gamma=0.99,
        reward_scale=0.1,
        tau=0.2,
        noise=0.5,
        target_noise=0.3,
    )
}


def tuned(config: Config) -> Config | None:
    """The defaults for the environment that the command line names."""
    return TUNED.get(config.env)


class Policy(Actor[Action]):
    """One action for each observation, squashed into the environment's bounds."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...], normalize: bool) -> None:
        super().__init__()
        self.flatten = build_flattener(env.observation_space)
        self.normalizer = RunningNormalizer(self.flatten.width) if normalize else nn.Identity()
        self.scaler = ActionScaler(env.action_space, flat=True)
        self.net = build_mlp([self.flatten.width, *hidden, env.action_dim], nn.ReLU(), nn.Tanh())

    def forward(self, obs: Tensor) -> Action:
        return Action(self.scaler(self.net(self.features(obs))))

    def features(self, obs: Tensor) -> Tensor:
        """Observations as the vectors `[N, width]` that the networks take."""
        features: Tensor = self.normalizer(self.flatten(obs))
        return features


class Critic(nn.Module):
    """Two independent estimates `[2, N]` of the value of each action in [-1, 1]."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        width = build_flattener(env.observation_space).width
        self.net = EnsembleMLP([width + env.action_dim, *hidden, 1], n_members=2)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([obs, action], -1))
        return values.squeeze(-1)


@torch.no_grad()
def td_target(batch: Transitions, policy: nn.Module, critic: Critic, config: Config) -> Tensor:
    """`r + γ min Q(s', μ(s') + noise)` `[N]`, by the target networks."""
    action = policy(batch.next_obs)
    noise = config.target_noise * torch.randn_like(action)
    noise = noise.clamp(-config.target_noise_clip, config.target_noise_clip)
    next_action = (action + noise).clamp(-1, 1)
    next_value: Tensor = critic(batch.next_obs, next_action).amin(0)
    # A time limit is no termination: the state still has a value there.
    return config.reward_scale * batch.reward + config.gamma * next_value * ~batch.terminated


def value_loss(critic: Critic, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
    """The mean squared error of both critics."""
    values = critic(obs, action)
    return nn.functional.mse_loss(values, target.expand_as(values))


def policy_loss(policy: Policy, critic: Critic, obs: Tensor) -> Tensor:
    """Minus the mean of `Q(s, μ(s))`, by the first critic."""
    values: Tensor = critic(obs, policy.net(obs))
    return -values[0].mean()


def state_value(policy: Policy, critic: Critic, obs: Tensor) -> Tensor:
    """`min Q(s, μ(s))` `[N]`. Only `rl-mind check` uses it."""
    obs = policy.features(obs)
    return critic.forward(obs, policy.net(obs)).amin(0)


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """`copies` of the environment for each seed, with other episodes for each `use`."""
    seeds = [derive_seed(seed, use) for seed in config.each_seed]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> Policy:
    require_spaces(env, observations=["box", "multi-discrete", "dict"], actions="bounded box")
    return Policy(env, config.hidden, config.normalize)


def train(config: Config) -> RunResult:
    stack = Stack(config.each_seed)  # An agent for each seed. Their rows take turns in a batch.
    env = make_env(config, config.num_envs, "train")
    policy = stack.module(make_actor, config, env).to(config.device)
    critic = stack.module(Critic, env, config.hidden).to(config.device)
    target_policy, target_critic = copy.deepcopy(policy.net), copy.deepcopy(critic)
    policy_weights = list(policy.parameters())
    policy_optimizer = torch.optim.Adam(policy_weights, config.policy_lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = stack.buffer(ReplayBuffer(config.capacity))
    warmup = config.warmup * len(stack)  # The collector counts the steps of all seeds.
    low, high = policy.scaler.low, policy.scaler.high
    explorer = GaussianNoise(policy, config.noise * (high - low) / 2, low=low, high=high)
    collector = TransitionCollector(env, RandomActor(env.action_space))
    eval_env = make_env(config, config.eval_episodes, "eval")

    def bias(actor: Policy) -> dict[str, list[float]]:
        def value(obs: Tensor, action: Tensor) -> Tensor:
            values = critic.forward(actor.features(obs), actor.scaler.unscale(action))
            return values[0] / config.reward_scale

        return {"bias": [each.mean for each in evaluator.critic_bias(actor, value, config.gamma)]}

    metrics = bias if config.measure_bias else None
    evaluator = StackedEvaluator(
        stack, eval_env, config.eval_every, metrics=metrics, ties="latest", cut=True
    )

    counts = {"updates": 0}
    state = {
        "critic": critic,
        "target_policy": target_policy,
        "target_critic": target_critic,
        "policy_optimizer": policy_optimizer,
        "critic_optimizer": critic_optimizer,
        "buffer": buffer,
        "collector": collector,
        "counts": counts,
    }
    with TrainingRun("td3", config, evaluator, policy, **state) as run:
        while run.running(collector.steps // len(stack)):  # It also evaluates and saves.
            if collector.steps >= warmup:
                collector.actor = explorer
            step = collector.collect(1)
            buffer.add(step)
            if isinstance(policy.normalizer, RunningNormalizer):
                policy.normalizer.update(policy.flatten(step.obs))
            for _ in range(config.updates if collector.steps > warmup else 0):
                batch = buffer.sample(config.batch_size)
                obs, next_obs = policy.features(batch.obs), policy.features(batch.next_obs)
                batch = replace(batch, obs=obs, next_obs=next_obs)
                target = td_target(batch, target_policy, target_critic, config)
                action = policy.scaler.unscale(batch.action.value)
                critic_loss = value_loss(critic, obs, action, target)
                critic_optimizer.zero_grad()
                stack.backward(critic_loss)
                critic_optimizer.step()

                counts["updates"] += 1
                if counts["updates"] % config.policy_delay == 0:
                    actor_loss = policy_loss(policy, critic, obs)
                    policy_optimizer.zero_grad()
                    stack.backward(actor_loss, inputs=policy_weights)  # Not into the critics.
                    policy_optimizer.step()

                    soft_update(policy.net, target_policy, config.tau)
                    soft_update(critic, target_critic, config.tau)
                    run.log(critic_loss=critic_loss, value=-actor_loss)
    result = run.finish(make_env(config, TEST_EPISODES, "test"))
    return result.with_value(partial(state_value, policy, critic))


if __name__ == "__main__":
    main(train, Config, tuned)
