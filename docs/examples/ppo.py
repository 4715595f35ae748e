"""Proximal policy optimisation (Schulman et al., 2017), for discrete or continuous actions.

Collect a rollout, estimate how much better than expected each action was, and take a few epochs of
gradient steps that are clipped to keep the policy near the one that collected it.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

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
from rl_mind.nn import RunningNormalizer
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train PPO. Acrobot-v1, Pendulum-v1 and LunarLander-v3 have tuned defaults of their own."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with vector observations."""
    steps: int = 32_768
    """How many environment steps to train for."""
    num_envs: int = 32
    """How many copies of the environment step together."""
    rollout_steps: int = 32
    """Steps of each copy between updates."""
    epochs: int = 5
    """Passes over each rollout."""
    batch_size: int = 256
    """Steps in each gradient step."""
    hidden: tuple[int, ...] = (64, 64)
    """Layer widths of the policy, and of the critic."""
    lr: float = 3e-3
    """The first learning rate. It falls linearly to zero."""
    gamma: float = 0.99
    """The discount."""
    lam: float = 0.95
    """GAE's trade between bias (0) and variance (1)."""
    clip: float = 0.2
    """How far an action's probability may move in one update, as a ratio."""
    anneal_clip: bool = False
    """Let the clip range fall with the learning rate."""
    entropy_bonus: float = 0.0
    """The weight of the policy's entropy in the objective."""
    max_grad_norm: float = 0.5
    """Longer gradients are shortened to this."""
    reward_scale: float = 0.05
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
            steps=491_520,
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
    ]
}


def tuned(config: Config) -> Config | None:
    """The defaults for the environment that the command line names."""
    return TUNED.get(config.env)


@dataclass(frozen=True)
class Draw(StochasticAction):
    """An action, with the `raw` sample that `log_prob` describes, before scaling and clipping."""

    raw: Tensor


class Network(nn.Module):
    """An MLP with orthogonal weights. A small `output_gain` starts a policy off near uniform."""

    def __init__(self, sizes: list[int], output_gain: float) -> None:
        super().__init__()
        layers = [nn.Linear(*widths) for widths in pairwise(sizes)]
        for layer in layers:
            nn.init.orthogonal_(layer.weight, output_gain if layer is layers[-1] else math.sqrt(2))
            nn.init.zeros_(layer.bias)
        self.layers = nn.ModuleList(layers)
        # Calling layers this small as modules would take a good part of their time.
        self.weights = [(layer.weight, layer.bias) for layer in layers]

    def forward(self, inputs: Tensor) -> Tensor:
        for weight, bias in self.weights[:-1]:
            inputs = nn.functional.linear(inputs, weight, bias).tanh_()
        return nn.functional.linear(inputs, *self.weights[-1])


class Policy(Actor[Draw]):
    """What the two kinds of policy share. The normaliser is saved and evaluated with it."""

    def __init__(self, config: Config, inputs: int, outputs: int) -> None:
        super().__init__()
        self.normalizer = RunningNormalizer(inputs) if config.normalize else nn.Identity()
        self.net = Network([inputs, *config.hidden, outputs], output_gain=0.01)

    @abstractmethod
    def log_prob(self, output: Tensor, raw: Tensor) -> Tensor:
        """The log-probabilities `[N]` of `raw`, given the network's `output`."""

    @abstractmethod
    def entropy(self, output: Tensor) -> Tensor:
        """The mean entropy, given the network's `output`."""


class CategoricalPolicy(Policy):
    def forward(self, obs: Tensor) -> Draw:
        logits = self.net(self.normalizer(obs))
        # The first of several exponential clocks to ring: a draw, quicker than `multinomial`'s.
        choice = (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)
        return Draw(choice, self.log_prob(logits, choice), raw=choice)

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(self.normalizer(obs))
        return logits.argmax(-1)

    def log_prob(self, output: Tensor, raw: Tensor) -> Tensor:
        return -nn.functional.cross_entropy(output, raw, reduction="none")

    def entropy(self, output: Tensor) -> Tensor:
        log_probs = output.log_softmax(-1)
        return -(log_probs.exp() * log_probs).sum(-1).mean()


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

    def entropy(self, output: Tensor) -> Tensor:
        return (self.log_std + 0.5 * math.log(math.tau * math.e)).sum()

    def log_prob(self, output: Tensor, raw: Tensor) -> Tensor:
        distance = (raw - output) / self.log_std.exp()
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


def policy_gain(policy: Policy, batch: Samples, clip: float, entropy_bonus: float) -> Tensor:
    """What the policy climbs: `min(ratio * advantage, clamp(ratio, 1 ± clip) * advantage)`.

    That is flat once the ratio has moved `clip` in the direction that the advantage favours, so
    leaving those steps out gives the same gradient, with less work.
    """
    output = policy.net(batch.features)
    ratio = (policy.log_prob(output, batch.raw) - batch.log_prob).exp()
    far_enough = (ratio.detach() - 1) * batch.advantage.sign() > clip
    gain = (ratio * batch.advantage.masked_fill(far_enough, 0)).mean()
    return gain + entropy_bonus * policy.entropy(output) if entropy_bonus else gain


class VectorAdam:
    """Gradient clipping and Adam (Kingma and Ba, 2015), on all the weights as one vector.

    It takes the steps of `clip_grad_norm_` and `torch.optim.Adam(eps=1e-5)`. With networks this
    small, those two spend longer on their bookkeeping than on the numbers.
    """

    def __init__(self, weights: list[nn.Parameter], max_grad_norm: float) -> None:
        self.weights, self.max_grad_norm = weights, max_grad_norm
        self.vector = nn.utils.parameters_to_vector(weights).detach()
        nn.utils.vector_to_parameters(self.vector, weights)  # They are now views of the vector.
        self.mean, self.square = torch.zeros_like(self.vector), torch.zeros_like(self.vector)
        self.count = 0

    def step(self, loss: Tensor, lr: float) -> None:
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, self.weights)])
        if (length := float(torch.linalg.vector_norm(gradient))) > self.max_grad_norm:
            gradient *= self.max_grad_norm / length
        self.count += 1
        # Running averages, weighted so that they need no correction for having started at zero.
        self.mean.lerp_(gradient, 0.1 / (1 - 0.9**self.count))
        self.square.lerp_(gradient.square(), 0.001 / (1 - 0.999**self.count))
        self.vector.addcdiv_(self.mean, self.square.sqrt().add_(1e-5), value=-lr)

    def state_dict(self) -> dict[str, Any]:
        return {"mean": self.mean, "square": self.square, "count": self.count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.mean, self.square, self.count = state["mean"], state["square"], state["count"]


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
    critic = Network([env.observation_dim, *config.hidden, 1], output_gain=1.0)
    optimizer = VectorAdam([*policy.parameters(), *critic.parameters()], config.max_grad_norm)
    collector = RolloutCollector(env, policy)
    eval_env = make_env(config.eval_episodes, "eval")
    evaluator = Evaluator[Draw](eval_env, config.eval_every, score=latest_best)

    state = {"critic": critic, "optimizer": optimizer, "collector": collector}
    with Report("ppo", config, evaluator, policy, **state) as report:
        while report.running(collector.steps):
            remaining = 1 - collector.steps / config.steps
            clip = config.clip * (remaining if config.anneal_clip else 1)

            rollout = collector.collect(config.rollout_steps)
            samples = prepare(rollout, policy, critic, config)
            is_one_batch = len(samples) <= config.batch_size  # Then there is nothing to shuffle.
            for _ in range(config.epochs):
                for batch in [samples] if is_one_batch else minibatches(samples, config.batch_size):
                    gain = policy_gain(policy, batch, clip, config.entropy_bonus)
                    value = critic(batch.features).squeeze(-1)
                    critic_loss = nn.functional.mse_loss(value, batch.target)
                    optimizer.step(0.5 * critic_loss - gain, lr=config.lr * remaining)
            # Only now, so that the update saw the observations as the collecting policy did.
            if isinstance(policy.normalizer, RunningNormalizer):
                policy.normalizer.update(rollout.obs)
            report.log(critic_loss=critic_loss, entropy=-samples.log_prob.mean())
    return report.finish(make_env(TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config, tuned)
