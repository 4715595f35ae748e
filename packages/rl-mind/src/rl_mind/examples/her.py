"""DQN with hindsight experience replay (Andrychowicz et al., 2017).

An agent that is rewarded only at its goal may never get there, and so learn nothing. But every
episode gets somewhere. Its steps are therefore also replayed as if that had been the goal.
"""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_mind import experiment
from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import EpisodeCollector
from rl_mind.core import Action, Actor, TensorStruct
from rl_mind.data import ReplayBuffer, Transitions, with_hindsight
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import EnvConfig, Index, NetworkConfig, RunResult, Setup, UsageError, main
from rl_mind.nn import build_encoder, soft_update

Steps = Transitions[Action, TensorStruct]
"""Their observations have the fields `observation`, `achieved_goal` and `desired_goal`."""


@dataclass(frozen=True, kw_only=True)
class Config(EnvConfig, NetworkConfig):
    """Train DQN with hindsight. Each field is a flag."""

    algorithm = "her"
    env: str = "BitFlip-v0"  # A goal task in Gymnasium-Robotics' convention, with discrete actions.
    steps: int = 40_000
    num_envs: int = 32  # Episodes in each round, played side by side.
    eval_every: int = 4000
    n_goals: Index = 4  # Relabelled copies of each step. With 0, this is plain DQN.
    capacity: int = 100_000  # Transitions that the replay buffer keeps, copies included.
    updates: int = 20  # Gradient steps after each round.
    batch_size: int = 128  # Transitions in each gradient step.
    hidden: tuple[int, ...] = (256,)  # Layer widths of the network.
    lr: float = 3e-3  # The learning rate.
    gamma: float = 0.9  # The discount.
    tau: float = 0.5  # How far the target network moves towards the network after each round.
    epsilon: float = 0.2  # The share of random actions.


class QNetwork(Actor[Action, TensorStruct]):
    """`net` gives `Q(s, g, ·)` `[N, n_actions]`. The goal `g` is part of the observation."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.net = build_encoder(env.observation_space, [*config.hidden, env.n_actions])

    def forward(self, obs: TensorStruct) -> Action:
        return Action(self.net(obs).argmax(-1))


@torch.no_grad()
def td_target(batch: Steps, target_network: QNetwork, gamma: float) -> Tensor:
    """`y = r + γ max_a' Q'(s', g, a')` `[N]`, where `batch.next_obs` holds `s'` and `g`.

    `y = r` where `batch.terminated`. A relabelled step is treated just like a real one.
    """
    next_value: Tensor = target_network.net(batch.next_obs).amax(-1)
    return batch.reward + gamma * next_value * ~batch.terminated


def q_loss(network: QNetwork, batch: Steps, target: Tensor) -> Tensor:
    """The mean of `(Q(s, g, a) - y)²`. The actions `a` `[N]` are `batch.action.value`."""
    value = network.net(batch.obs).gather(-1, batch.action.value[:, None]).squeeze(-1)
    return nn.functional.mse_loss(value, target)


def success_rate(network: QNetwork, config: Config) -> dict[str, float]:
    """The share of the test episodes that end with `info["is_success"]`, if the task gives it."""
    with experiment.make_env(config, 100, "test") as env:
        evaluator = Evaluator(env, 0, cut=True, info_keys={"is_success": -1.0})
        rate = evaluator.evaluate(network).final_info["is_success"]
    return {"success_rate": round(rate.mean().item(), 4)} if rate.min() >= 0 else {}


make_actor = QNetwork  # `rl-mind play` builds the network under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, observations="dict", actions="discrete")
    needed = "compute_reward", "compute_terminated"  # They judge a step against any goal.
    if not all(map(setup.env.make_copy().has_wrapper_attr, needed)):
        raise UsageError(f"{config.env} is no goal task, which has {' and '.join(needed)}.")
    network = setup.module(make_actor, config, setup.env)  # Calls it, on the run's device.
    target_network = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), config.lr, fused=True)
    buffer = ReplayBuffer[Action, TensorStruct](config.capacity)
    explorer = EpsilonGreedy(network, config.epsilon, setup.env.n_actions)
    collector = EpisodeCollector(setup.env, explorer)

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Steps) -> None:
        loss = q_loss(network, batch, td_target(batch, target_network, config.gamma))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)

    with setup.run(network, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            episodes = collector.collect(config.num_envs)
            buffer.add(with_hindsight(episodes, setup.env, config.n_goals))
            for _ in range(config.updates):
                update(buffer.sample(config.batch_size))
            soft_update(network, target_network, config.tau)
    return run.finish(None, **success_rate(run.best_actor, config))


if __name__ == "__main__":
    main(train, Config)
