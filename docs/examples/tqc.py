"""Truncated quantile critics (Kuznetsov et al., 2020).

SAC, with critics that each predict quantiles of the return. The target pools the quantiles of all
critics and drops the highest few: a finer dial against overestimation than the lower of two values.
"""

import copy
from dataclasses import dataclass
from typing import cast

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from reporting import (
    TEST_EPISODES,
    Report,
    Result,
    RunConfig,
    UsageError,
    latest_best,
    main,
    require,
)
from rl_mind.actors import RandomActor
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, seed_everything
from rl_mind.nn import EnsembleMLP, TanhGaussian, build_mlp, soft_update


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train TQC."""

    env: str = "Pendulum-v1"
    """A Gymnasium id, with vector observations and bounded continuous actions."""
    steps: int = 10_000
    """How many environment steps to train for."""
    num_envs: int = 4
    """How many copies of the environment step together."""
    updates: int = 1
    """Gradient steps after each step of all copies."""
    warmup: int = 1000
    """Steps of uniformly random actions before learning starts."""
    capacity: int = 200_000
    """How many transitions the replay buffer keeps."""
    batch_size: int = 128
    """Transitions in each gradient step."""
    hidden: tuple[int, ...] = (64, 64)
    """Layer widths of each network."""
    lr: float = 2e-3
    """The learning rate."""
    gamma: float = 0.98
    """The discount."""
    tau: float = 0.02
    """How far the target networks follow at each of their updates."""
    temperature: float = 0.2
    """The first weight of the entropy. It is then learned."""
    critics: int = 2
    """How many critics there are."""
    quantiles: int = 10
    """How many quantiles each predicts."""
    kept: int = 18
    """How many of all their quantiles, from the lowest up, make the target."""
    eval_every: int = 1000
    """Steps between evaluations."""
    eval_episodes: int = 32
    """Episodes in each."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kept > (total := self.critics * self.quantiles):
            raise UsageError(
                f"--kept must be at most critics × quantiles, {total}; got {self.kept}."
            )


class Policy(Actor[Action]):
    """A Gaussian for each observation, squashed into the environment's bounds."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        space = cast(Box, env.action_space)
        self.low, self.high = torch.tensor(space.low).float(), torch.tensor(space.high).float()
        self.net = build_mlp([env.observation_dim, *hidden, 2 * env.action_dim])

    def distribution(self, obs: Tensor) -> TanhGaussian:
        mean, log_std = self.net(obs).chunk(2, -1)
        return TanhGaussian(mean, log_std.clamp(-20, 2))

    def forward(self, obs: Tensor) -> Action:
        return Action(self.scaled(self.distribution(obs).rsample()))

    def act(self, obs: Tensor) -> Tensor:
        return self.scaled(self.distribution(obs).mode)

    def scaled(self, action: Tensor) -> Tensor:
        """From the networks' units, in which the bounds are -1 and 1, to the environment's."""
        return torch.lerp(self.low, self.high, (action + 1) / 2)

    def unscaled(self, action: Tensor) -> Tensor:
        return 2 * (action - self.low) / (self.high - self.low) - 1


class Critic(nn.Module):
    """Each critic's quantiles of the return of each unscaled action, `[critics, N, quantiles]`."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...], critics: int, quantiles: int) -> None:
        super().__init__()
        self.net = EnsembleMLP([env.observation_dim + env.action_dim, *hidden, quantiles], critics)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        values: Tensor = self.net(torch.cat([obs, action], -1))
        return values


def quantile_loss(quantiles: Tensor, samples: Tensor) -> Tensor:
    """Pull `quantiles` `[critics, N, Q]` towards those of the return's `samples` `[N, S]`."""
    count = quantiles.shape[-1]
    levels = (torch.arange(count)[:, None] + 0.5) / count
    predicted, seen = torch.broadcast_tensors(quantiles[..., None], samples[:, None, :])
    # The 0.9 quantile rests where 90% of the samples lie below it, each pulling a ninth as hard.
    weight: Tensor = (levels - (seen < predicted).float()).abs()
    return (weight * nn.functional.huber_loss(predicted, seen, reduction="none")).mean()


def train(config: Config) -> Result:
    def make_env(copies: int, use: str) -> VecEnv:
        return VecEnv(config.env, copies, derive_seed(config.seed, use), same_step_reset=True)

    seed_everything(config.seed)
    env = make_env(config.num_envs, "train")
    require(env, observations="vector", actions="bounded vector")
    policy = Policy(env, config.hidden)
    critic = Critic(env, config.hidden, config.critics, config.quantiles)
    target_critic = copy.deepcopy(critic)
    log_temperature = torch.tensor(config.temperature).log().requires_grad_()
    wanted_entropy = -env.action_dim
    policy_weights = [*policy.parameters(), log_temperature]
    policy_optimizer = torch.optim.Adam(policy_weights, config.lr, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), config.lr, fused=True)
    buffer = ReplayBuffer[Action](config.capacity)
    collector = TransitionCollector[Action](env, RandomActor(env.action_space))
    eval_env = make_env(config.eval_episodes, "eval")
    evaluator = Evaluator[Action](eval_env, config.eval_every, score=latest_best)

    state = {
        "critic": critic,
        "target_critic": target_critic,
        "log_temperature": log_temperature,
        "policy_optimizer": policy_optimizer,
        "critic_optimizer": critic_optimizer,
        "buffer": buffer,
        "collector": collector,
    }
    with Report("tqc", config, evaluator, policy, **state) as report:
        while report.running(collector.steps):
            if collector.steps >= config.warmup:
                collector.actor = policy
            buffer.add(collector.collect(1))
            for _ in range(config.updates if collector.steps > config.warmup else 0):
                batch = buffer.sample(config.batch_size)
                with torch.no_grad():
                    temperature = log_temperature.exp()
                    action, log_prob = policy.distribution(batch.next_obs).rsample_with_log_prob()
                    pooled = target_critic(batch.next_obs, action).transpose(0, 1).flatten(1)
                    lowest = pooled.sort(-1).values[:, : config.kept]
                    next_values = lowest - temperature * log_prob[:, None]
                    # A time limit is no termination: the state still has a value there.
                    discount = config.gamma * ~batch.terminated
                    targets = batch.reward[:, None] + discount[:, None] * next_values
                quantiles = critic(batch.obs, policy.unscaled(batch.action.value))
                critic_loss = quantile_loss(quantiles, targets)
                critic_optimizer.zero_grad()
                critic_loss.backward()
                critic_optimizer.step()

                action, log_prob = policy.distribution(batch.obs).rsample_with_log_prob()
                value, entropy = critic(batch.obs, action).mean(), -log_prob.mean()
                # The temperature falls while the policy is more random than wanted.
                temperature_loss = log_temperature * (entropy.detach() - wanted_entropy)
                policy_optimizer.zero_grad()
                (temperature_loss - value - temperature * entropy).backward(inputs=policy_weights)
                policy_optimizer.step()

                soft_update(critic, target_critic, config.tau)
                report.log(critic_loss=critic_loss, entropy=entropy, temperature=temperature)
    return report.finish(make_env(TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config)
