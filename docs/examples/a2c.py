"""Advantage actor-critic: the synchronous form of A3C (Mnih et al., 2016).

REINFORCE with a critic. The critic stands in for the rest of each episode, so the policy can take
a gradient step after every few steps of the environment.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from reporting import TEST_EPISODES, Report, Result, RunConfig, latest_best, main, require
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, seed_everything
from rl_mind.nn import build_mlp
from rl_mind.returns import gae


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train A2C."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with vector observations and discrete actions."""
    steps: int = 307_200
    """How many environment steps to train for."""
    num_envs: int = 32
    """How many copies of the environment step together."""
    rollout_steps: int = 32
    """Steps of each copy between updates."""
    hidden: tuple[int, ...] = (64, 64)
    """Layer widths of each network."""
    lr: float = 3e-3
    """The first learning rate. It falls linearly to zero."""
    gamma: float = 0.99
    """The discount."""
    lam: float = 1.0
    """GAE's trade between bias (0) and variance (1)."""
    entropy_bonus: float = 0.001
    """The weight of the policy's entropy in the objective."""
    max_grad_norm: float = 0.5
    """Longer gradients are shortened to this."""
    reward_scale: float = 0.05
    """Multiplies the rewards, so that the critic's targets are of order 1."""
    eval_every: int = 15_360
    """Steps between evaluations."""
    eval_episodes: int = 32
    """Episodes in each."""


class Policy(Actor[Action]):
    """Draws actions from a softmax in training, and takes the likeliest in evaluation."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.net = build_mlp([env.observation_dim, *hidden, env.n_actions], nn.Tanh())

    def distribution(self, obs: Tensor) -> Categorical:
        return Categorical(logits=self.net(obs), validate_args=False)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.distribution(obs).sample())

    def act(self, obs: Tensor) -> Tensor:
        logits: Tensor = self.net(obs)
        return logits.argmax(-1)


def train(config: Config) -> Result:
    def make_env(copies: int, use: str) -> VecEnv:
        return VecEnv(config.env, copies, derive_seed(config.seed, use), same_step_reset=True)

    seed_everything(config.seed)
    env = make_env(config.num_envs, "train")
    require(env, observations="vector", actions="discrete")
    policy = Policy(env, config.hidden)
    critic = build_mlp([env.observation_dim, *config.hidden, 1], nn.Tanh())
    weights = [*policy.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(weights, config.lr, fused=True)
    collector = RolloutCollector(env, policy)
    eval_env = make_env(config.eval_episodes, "eval")
    evaluator = Evaluator[Action](eval_env, config.eval_every, score=latest_best)

    state = {"critic": critic, "optimizer": optimizer, "collector": collector}
    with Report("a2c", config, evaluator, policy, **state) as report:
        while report.running(collector.steps):
            optimizer.param_groups[0]["lr"] = config.lr * (1 - collector.steps / config.steps)
            rollout = collector.collect(config.rollout_steps)
            value = critic(rollout.obs).squeeze(-1)
            with torch.no_grad():
                advantage = gae(
                    rollout.reward * config.reward_scale,
                    value,
                    critic(rollout.next_obs).squeeze(-1),
                    rollout.terminated,
                    rollout.truncated,
                    config.gamma,
                    config.lam,
                )
            distribution = policy.distribution(rollout.obs)
            gain = (distribution.log_prob(rollout.action.value) * advantage).mean()
            entropy = distribution.entropy().mean()
            critic_loss = nn.functional.mse_loss(value, advantage + value.detach())

            optimizer.zero_grad()
            (0.5 * critic_loss - gain - config.entropy_bonus * entropy).backward()
            nn.utils.clip_grad_norm_(weights, config.max_grad_norm, foreach=True)
            optimizer.step()
            report.log(critic_loss=critic_loss, entropy=entropy)
    return report.finish(make_env(TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config)
