"""Proximal policy optimisation (Schulman et al., 2017), for discrete or continuous actions.

Collect a rollout, estimate how much better than expected each action was, and take a few epochs of
gradient steps that are clipped to keep the policy near the one that collected it.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from reporting import TEST_EPISODES, Report, Result, RunConfig, latest_best, main, require
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Actor, StochasticAction, TensorStruct
from rl_mind.data import Rollout, minibatches
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, seed_everything
from rl_mind.nn import RunningNormalizer, build_mlp
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train PPO. Acrobot-v1, Pendulum-v1 and LunarLander-v3 have tuned defaults of their own."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with vector observations."""
    steps: int = 40_960
    """How many environment steps to train for."""
    num_envs: int = 32
    """How many copies of the environment step together."""
    rollout_steps: int = 32
    """Steps of each copy between updates."""
    epochs: int = 4
    """Passes over each rollout."""
    batch_size: int = 256
    """Steps in each gradient step."""
    hidden: tuple[int, ...] = (64, 64)
    """Layer widths of the policy, and of the critic."""
    lr: float = 3e-3
    """The first learning rate. It falls linearly to zero."""
    gamma: float = 0.98
    """The discount."""
    lam: float = 0.9
    """GAE's trade between bias (0) and variance (1)."""
    clip: float = 0.2
    """How far an action's probability may move in one update, as a ratio."""
    anneal_clip: bool = False
    """Let the clip range fall with the learning rate."""
    entropy_bonus: float = 0.0
    """The weight of the policy's entropy in the objective."""
    max_grad_norm: float = 0.5
    """Longer gradients are shortened to this."""
    reward_scale: float = 0.1
    """Multiplies the rewards, so that the critic's targets are of order 1."""
    normalize: bool = True
    """Standardise the observations by their running mean and variance."""
    eval_every: int = 4096
    """Steps between evaluations."""
    eval_episodes: int = 16
    """Episodes in each."""


TUNED = {
    config.env: config
    for config in [
        Config(env="Acrobot-v1", steps=122_880, gamma=0.99, lam=0.94, eval_every=8192),
        Config(env="Pendulum-v1", steps=98_304, rollout_steps=64, epochs=10, gamma=0.95),
        Config(
            env="LunarLander-v3",
            steps=491_520,
            rollout_steps=128,
            batch_size=512,
            lr=2e-3,
            gamma=0.997,
            lam=0.97,
            entropy_bonus=0.01,
            reward_scale=0.02,
            eval_every=40_960,
        ),
    ]
}


@dataclass(frozen=True)
class Draw(StochasticAction):
    """An action, with the `raw` sample that `log_prob` describes, before scaling and clipping."""

    raw: Tensor


def network(sizes: list[int], output_gain: float) -> nn.Sequential:
    """An MLP with orthogonal weights. A small `output_gain` starts a policy off near uniform."""
    net = build_mlp(sizes, nn.Tanh())
    for layer in net:
        if isinstance(layer, nn.Linear):
            nn.init.orthogonal_(layer.weight, output_gain if layer is net[-1] else math.sqrt(2))
            nn.init.zeros_(layer.bias)
    return net


class Policy(Actor[Draw]):
    """What the two kinds of policy share. The normaliser is saved and evaluated with it."""

    def __init__(self, config: Config, inputs: int, outputs: int) -> None:
        super().__init__()
        self.normalizer = RunningNormalizer(inputs) if config.normalize else nn.Identity()
        self.net = network([inputs, *config.hidden, outputs], output_gain=0.01)

    @abstractmethod
    def judge(self, features: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probabilities `[N]` of `raw` at normalised observations, and the mean entropy."""


class CategoricalPolicy(Policy):
    def forward(self, obs: Tensor) -> Draw:
        log_probs = self.net(self.normalizer(obs)).log_softmax(-1)
        # The first of several exponential clocks to ring: a draw, quicker than `multinomial`'s.
        choice = (log_probs.exp() / torch.empty_like(log_probs).exponential_()).argmax(-1)
        return Draw(choice, log_probs.gather(-1, choice[:, None])[:, 0], raw=choice)

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(self.normalizer(obs))
        return logits.argmax(-1)

    def judge(self, features: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        log_probs = self.net(features).log_softmax(-1)
        entropy = -(log_probs.exp() * log_probs).sum() / len(raw)
        return log_probs.gather(-1, raw[:, None]).squeeze(-1), entropy


class GaussianPolicy(Policy):
    """Draws in units where the action's bounds are -1 and 1."""

    def __init__(self, config: Config, inputs: int, space: Box) -> None:
        super().__init__(config, inputs, space.shape[0])
        self.log_std = nn.Parameter(torch.zeros(space.shape))
        self.low, self.high = torch.tensor(space.low).float(), torch.tensor(space.high).float()

    def forward(self, obs: Tensor) -> Draw:
        mean = self.net(self.normalizer(obs))
        raw = mean + self.log_std.exp() * torch.randn_like(mean)
        return Draw(self.scaled(raw), self.log_prob(mean, raw), raw)

    def act(self, obs: Tensor) -> Tensor:
        return self.scaled(self.net(self.normalizer(obs)))

    def judge(self, features: Tensor, raw: Tensor) -> tuple[Tensor, Tensor]:
        entropy = (self.log_std + 0.5 * math.log(math.tau * math.e)).sum()
        return self.log_prob(self.net(features), raw), entropy

    def log_prob(self, mean: Tensor, raw: Tensor) -> Tensor:
        distance = (raw - mean) / self.log_std.exp()
        return -(0.5 * distance.square() + self.log_std + 0.5 * math.log(math.tau)).sum(-1)

    def scaled(self, raw: Tensor) -> Tensor:
        return torch.lerp(self.low, self.high, (raw.clamp(-1, 1) + 1) / 2)


@dataclass(frozen=True)
class Samples(TensorStruct):
    """What a gradient step needs. Every field is `[N, ...]`."""

    features: Tensor
    raw: Tensor
    log_prob: Tensor
    advantage: Tensor
    target: Tensor


@torch.no_grad()
def prepare(rollout: Rollout[Draw], policy: Policy, critic: nn.Module, config: Config) -> Samples:
    """Add advantages and the critic's targets to a `[T, B]` rollout, and flatten it."""
    features = policy.normalizer(rollout.obs)
    value = critic(features).squeeze(-1)
    next_value = critic(policy.normalizer(rollout.next_obs)).squeeze(-1)
    reward = rollout.reward * config.reward_scale
    advantage = gae(
        reward, value, next_value, rollout.terminated, rollout.truncated, config.gamma, config.lam
    )
    standard = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
    action = rollout.action
    samples = Samples(features, action.raw, action.log_prob, standard, advantage + value)
    return samples.map(lambda field: field.flatten(0, 1))


def train(config: Config) -> Result:
    def make_env(copies: int, use: str) -> VecEnv:
        return VecEnv(config.env, copies, derive_seed(config.seed, use), same_step_reset=True)

    seed_everything(config.seed)
    env = make_env(config.num_envs, "train")
    require(env, observations="vector", actions=["discrete", "bounded vector"])
    policy: Policy
    if isinstance(env.action_space, Box):
        policy = GaussianPolicy(config, env.observation_dim, env.action_space)
    else:
        policy = CategoricalPolicy(config, env.observation_dim, env.n_actions)
    critic = network([env.observation_dim, *config.hidden, 1], output_gain=1.0)
    weights = [*policy.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(weights, config.lr, eps=1e-5, fused=True)
    collector = RolloutCollector(env, policy)
    eval_env = make_env(config.eval_episodes, "eval")
    evaluator = Evaluator[Draw](eval_env, config.eval_every, score=latest_best)

    state = {"critic": critic, "optimizer": optimizer, "collector": collector}
    with Report("ppo", config, evaluator, policy, **state) as report:
        while report.running(collector.steps):
            remaining = 1 - collector.steps / config.steps
            optimizer.param_groups[0]["lr"] = config.lr * remaining
            clip = config.clip * (remaining if config.anneal_clip else 1)

            rollout = collector.collect(config.rollout_steps)
            samples = prepare(rollout, policy, critic, config)
            for _ in range(config.epochs):
                for batch in minibatches(samples, config.batch_size):
                    log_prob, entropy = policy.judge(batch.features, batch.raw)
                    ratio = (log_prob - batch.log_prob).exp()
                    clipped = ratio.clamp(1 - clip, 1 + clip)
                    gain = torch.min(ratio * batch.advantage, clipped * batch.advantage).mean()
                    if config.entropy_bonus:
                        gain = gain + config.entropy_bonus * entropy
                    value = critic(batch.features).squeeze(-1)
                    critic_loss = nn.functional.mse_loss(value, batch.target)

                    optimizer.zero_grad()
                    (0.5 * critic_loss - gain).backward()
                    nn.utils.clip_grad_norm_(weights, config.max_grad_norm, foreach=True)
                    optimizer.step()
            # Only now, so that the update saw the observations as the collecting policy did.
            if isinstance(policy.normalizer, RunningNormalizer):
                policy.normalizer.update(rollout.obs)
            report.log(critic_loss=critic_loss, entropy=entropy)
    return report.finish(make_env(TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config, lambda config: TUNED.get(config.env))
