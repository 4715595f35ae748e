"""Double DQN (van Hasselt et al., 2016), with n-step returns and optional prioritised replay.

A network learns the value of each action from replayed steps. In its targets, the network itself
picks the next action and an older copy of it values that action.
"""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from reporting import TEST_EPISODES, Report, Result, RunConfig, latest_best, main, require
from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import NStepAccumulator, NStepTransitions, PrioritizedBuffer, RingBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, seed_everything
from rl_mind.nn import RunningNormalizer, build_mlp, soft_update


@dataclass(frozen=True, kw_only=True)
class Config(RunConfig):
    """Train double DQN."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with vector observations and discrete actions."""
    steps: int = 49_920
    """How many environment steps to train for."""
    num_envs: int = 16
    """How many copies of the environment step together."""
    rollout_steps: int = 16
    """Steps of each copy between updates."""
    updates: int = 16
    """Gradient steps after each rollout. The target network is then brought up to date."""
    n_step: int = 5
    """How many real rewards a target holds before it leans on the target network."""
    prioritized: bool = False
    """Replay steps with large errors more often."""
    warmup: int = 1000
    """Steps before learning starts."""
    capacity: int = 100_000
    """How many transitions the replay buffer keeps."""
    batch_size: int = 128
    """Transitions in each gradient step."""
    hidden: tuple[int, ...] = (64, 64)
    """Layer widths of the network."""
    lr: float = 2e-3
    """The learning rate."""
    gamma: float = 0.99
    """The discount."""
    reward_scale: float = 0.1
    """Multiplies the rewards, so that the values to learn are of a handy size."""
    final_epsilon: float = 0.04
    """The share of random actions falls from 1 to this..."""
    exploration_steps: int = 5_000
    """...over this many steps."""
    eval_every: int = 2048
    """Steps between evaluations."""
    eval_episodes: int = 32
    """Episodes in each."""


class QNetwork(Actor[Action]):
    """Takes the action that it values most."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        self.normalizer = RunningNormalizer(env.observation_dim)
        # Normalised layers keep values from running away as they chase their own targets.
        self.net = build_mlp([env.observation_dim, *hidden, env.n_actions], layer_norm=True)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.net(self.normalizer(obs)).argmax(-1))

    def value(self, obs: Tensor, action: Action) -> Tensor:
        """The value `[N]` of each action."""
        values: Tensor = self.net(self.normalizer(obs))
        return values.gather(-1, action.value[:, None]).squeeze(-1)


Jumps = NStepTransitions[Action]


def train(config: Config) -> Result:
    def make_env(copies: int, use: str) -> VecEnv:
        return VecEnv(config.env, copies, derive_seed(config.seed, use), same_step_reset=True)

    seed_everything(config.seed)
    env = make_env(config.num_envs, "train")
    require(env, observations="vector", actions="discrete")
    network = QNetwork(env, config.hidden)
    target_network = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), config.lr, fused=True)
    accumulator = NStepAccumulator[Action](config.n_step, config.gamma)
    buffer: PrioritizedBuffer[Jumps] | RingBuffer[Jumps]
    buffer = (
        PrioritizedBuffer(config.capacity) if config.prioritized else RingBuffer(config.capacity)
    )
    explorer = EpsilonGreedy(network, 1.0, env.n_actions)
    collector = RolloutCollector(env, explorer)
    eval_env = make_env(config.eval_episodes, "eval")
    evaluator = Evaluator[Action](eval_env, config.eval_every, score=latest_best)

    def learn(batch: Jumps, weights: Tensor | float) -> Tensor:
        """Take a gradient step, and return the errors `[N]`."""
        with torch.no_grad():
            next_value = target_network.value(batch.next_obs, network(batch.next_obs))
            # The discount is gamma ** n, or 0 after a termination. A time limit is none.
            target = config.reward_scale * batch.reward + batch.discount * next_value
        errors = network.value(batch.obs, batch.action) - target
        loss = (weights * errors.square()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        report.log(loss=loss, epsilon=explorer.epsilon)
        return errors.detach()

    state = {
        "target_network": target_network,
        "optimizer": optimizer,
        "accumulator": accumulator,
        "buffer": buffer,
        "collector": collector,
    }
    with Report("dqn", config, evaluator, network, **state) as report:
        while report.running(collector.steps):
            left = max(1 - collector.steps / config.exploration_steps, 0)
            explorer.epsilon = config.final_epsilon + left * (1 - config.final_epsilon)
            rollout = collector.collect(config.rollout_steps)
            network.normalizer.update(rollout.obs)
            buffer.add(accumulator.push(rollout))
            if len(buffer) <= min(config.warmup, config.capacity - 1):
                continue
            for _ in range(config.updates):
                if isinstance(buffer, PrioritizedBuffer):
                    # By the end, the weights undo all of the bias that the priorities bring.
                    beta = min(0.4 + 0.6 * collector.steps / config.steps, 1)
                    drawn = buffer.sample(config.batch_size, beta)
                    buffer.update_priorities(drawn.ids, learn(drawn.data, drawn.weights))
                else:
                    learn(buffer.sample(config.batch_size), weights=1.0)
            soft_update(network, target_network, tau=1)
    return report.finish(make_env(TEST_EPISODES, "test"))


if __name__ == "__main__":
    main(train, Config)
