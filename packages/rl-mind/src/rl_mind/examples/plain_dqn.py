"""Deep Q-learning (Mnih et al., 2015), as the paper's Algorithm 1 has it.

A network learns the value of each action from replayed steps. Its targets come from an older copy
of itself, the target network. The defaults suit CartPole on a CPU, and are not the paper's.
"""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer, Transitions
from rl_mind.env import VecEnv
from rl_mind.experiment import AgentConfig, RunResult, Setup, main
from rl_mind.nn import build_encoder


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train DQN. Each typed field is a flag, and the base class adds those that all runs share."""

    algorithm = "plain_dqn"  # The name of the run.
    env: str = "CartPole-v1"
    steps: int = 80_000
    num_envs: int = 8  # Parallel environments. One gradient step follows each step of them all.
    eval_every: int = 2000
    warmup: int = 1000  # Steps before learning starts.
    capacity: int = 100_000  # Transitions that the replay buffer keeps.
    batch_size: int = 64  # Transitions in each gradient step.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of the network.
    lr: float = 5e-3  # The learning rate.
    gamma: float = 0.98  # The discount.
    target_every: int = 20  # The paper's C: gradient steps between renewals of the target network.
    exploration_steps: int = 10_000  # The steps over which epsilon falls from 1.
    final_epsilon: float = 0.1  # The share of random actions from then on.


class QNetwork(Actor[Action]):
    """`net` gives `Q(s, ·)` `[N, n_actions]`. It is an MLP, after convolutions for images."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        self.net = build_encoder(env.observation_space, [*config.hidden, env.n_actions])

    def forward(self, obs: Tensor) -> Action:
        return Action(self.net(obs).argmax(-1))  # The greedy action.


@torch.no_grad()
def td_target(batch: Transitions, target_network: QNetwork, gamma: float) -> Tensor:
    """`y = r + γ max_a' Q'(s', a')` `[N]`, where `s'` is `batch.next_obs`.

    `y = r` where `batch.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    next_value: Tensor = target_network.net(batch.next_obs).amax(-1)
    return batch.reward + gamma * next_value * ~batch.terminated


def q_loss(network: QNetwork, batch: Transitions, target: Tensor) -> Tensor:
    """The mean of `Huber(Q(s, a) - y)`, whose slope is the paper's error, clipped to [-1, 1].

    The actions `a` `[N]` are `batch.action.value`.
    """
    value = network.net(batch.obs).gather(-1, batch.action.value[:, None]).squeeze(-1)
    return nn.functional.huber_loss(value, target)


make_actor = QNetwork  # `rl-mind play` builds the network under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="discrete")  # Seeds, the device, and parallel environments.
    network = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    target_network = copy.deepcopy(network)
    optimizer = torch.optim.RMSprop(network.parameters(), config.lr, alpha=0.95, eps=0.01)
    buffer = setup.buffer(ReplayBuffer(config.capacity))  # One for each seed.
    explorer = EpsilonGreedy(network, epsilon=1.0, n_actions=setup.env.n_actions)
    collector = TransitionCollector(setup.env, explorer)
    counts = {"updates": 0}

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: Transitions) -> None:
        loss = q_loss(network, batch, td_target(batch, target_network, config.gamma))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)

    with setup.run(network, collector, counts=counts) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            progress = min(run.steps / config.exploration_steps, 1)
            explorer.epsilon = 1 - progress * (1 - config.final_epsilon)
            run.log(epsilon=explorer.epsilon)
            buffer.add(collector.collect(1))  # One transition from each parallel environment.
            if run.steps > config.warmup:
                update(buffer.sample(config.batch_size))
                counts["updates"] += 1
                if counts["updates"] % config.target_every == 0:
                    target_network.load_state_dict(network.state_dict())
    # Tests the best network, and draws the learning curve. The values are for `rl-mind check`.
    return run.finish().with_value(lambda obs: network.net(obs).amax(-1))


if __name__ == "__main__":
    main(train, Config)
