"""Double DQN (van Hasselt et al., 2016), with n-step returns and optional prioritised replay.

Read plain_dqn.py first. Here, the network itself picks the next action in each target, and the
target network only values it. Adam minimises a squared error, and inputs and layers are normalised.

Each parallel environment explores with an ε of its own, after Ape-X (Horgan et al., 2018). With one
low ε for all, the agent can settle on a fair policy and never see the states of a better one.
"""

import copy
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import NStepAccumulator, NStepTransitions, PrioritizedBuffer, RingBuffer
from rl_mind.env import VecEnv
from rl_mind.experiment import AgentConfig, RunResult, Setup, main
from rl_mind.nn import build_encoder, build_normalizer


@dataclass(frozen=True, kw_only=True)
class Config(AgentConfig):
    """Train double DQN. Atari's games, such as ALE/Pong-v5, have defaults of their own."""

    algorithm = "dqn"
    env: str = "CartPole-v1"
    steps: int = 49_920
    num_envs: int = 16
    eval_every: int = 2048
    rollout_steps: int = 16  # Steps of each parallel environment between rounds of updates.
    updates: int = 16  # Gradient steps in each round. The target network is then renewed.
    n_step: int = 5  # How many real rewards a target holds before it bootstraps.
    prioritized: bool = False  # Replay steps with large errors more often (Schaul et al., 2016).
    warmup: int = 1000  # Steps before learning starts.
    capacity: int = 100_000  # Transitions that the replay buffer keeps.
    batch_size: int = 128  # Transitions in each gradient step.
    hidden: tuple[int, ...] = (64, 64)  # Layer widths of the network.
    lr: float = 2e-3  # The learning rate.
    gamma: float = 0.99  # The discount.
    reward_scale: float = 0.1  # Multiplies the rewards, so that the values are of a handy size.
    exploration_steps: int = 5_000  # The steps over which each epsilon falls from 1.
    final_epsilon: float = 0.04  # The final epsilon of the first environment.
    boldest_epsilon: float = 0.5  # That of the last one. The others' lie evenly between.
    stacked_frames: bool = field(default=False, metadata={"omit_default": True})
    """The observations are frame stacks, so replay can keep each frame once."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_envs == 1:
            self.refuse_flags("with one environment", "boldest_epsilon")


class QNetwork(Actor[Action]):
    """`Q(s, a)`. As an actor, it takes the action that it values most."""

    def __init__(self, config: Config, env: VecEnv) -> None:
        super().__init__()
        space = env.observation_space
        self.normalizer = build_normalizer(space)  # It standardises vectors, and passes images.
        # Normalised layers keep values from running away as they chase their own targets.
        self.net = build_encoder(space, [*config.hidden, env.n_actions], layer_norm=True)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.net(self.normalizer(obs)).argmax(-1))

    def value(self, obs: Tensor, action: Action) -> Tensor:
        """The value `[N]` of each action."""
        values: Tensor = self.net(self.normalizer(obs))
        return values.gather(-1, action.value[:, None]).squeeze(-1)


@torch.no_grad()
def td_target(
    batch: NStepTransitions, network: QNetwork, target_network: QNetwork, reward_scale: float
) -> Tensor:
    """`y = r_1 + γ r_2 + ... + γ^n Q'(s', argmax_a Q(s', a))` `[N]`.

    `batch.reward` is the sum of the discounted rewards, still to be multiplied by `reward_scale`.
    `batch.discount` is `γ^n`, or 0 after a termination. A time limit is no termination.
    The rewards follow exploring actions too, so the target is a little pessimistic.
    """
    next_value = target_network.value(batch.next_obs, network(batch.next_obs))
    return reward_scale * batch.reward + batch.discount * next_value


def q_loss(error: Tensor, weights: Tensor | float) -> Tensor:
    """The mean of `w δ²`, where `δ = Q(s, a) - y` is the `error` `[N]`.

    The weights `w` `[N]` undo the bias of prioritised replay. Without it, they are the number 1.
    """
    return (weights * error.square()).mean()


make_actor = QNetwork  # `rl-mind play` builds the network under this name.


def train(config: Config) -> RunResult:
    setup = Setup(config, actions="discrete")  # Seeds, the device, and parallel environments.
    network = setup.module(make_actor, config, setup.env)  # Calls it for each of --seeds.
    target_network = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), config.lr, fused=True)
    accumulator = NStepAccumulator(config.n_step, config.gamma)  # Rollouts to n-step transitions.
    buffer: PrioritizedBuffer[NStepTransitions] | RingBuffer[NStepTransitions]
    if config.prioritized:
        buffer = setup.buffer(PrioritizedBuffer[NStepTransitions](config.capacity))
    else:
        buffer = setup.buffer(RingBuffer[NStepTransitions](config.capacity))
    frames = None
    if config.stacked_frames:  # The accumulator and the buffer then hold only ids of frames.
        frames = setup.frame_store(config.capacity + config.n_step * config.num_envs)
    epsilons = torch.linspace(config.final_epsilon, config.boldest_epsilon, config.num_envs)
    final_epsilon = setup.for_each_seed(epsilons)  # With one seed, as they are.
    explorer = EpsilonGreedy(network, 1.0, setup.env.n_actions)
    collector = RolloutCollector(setup.env, explorer)

    @setup.capture  # Replays the tensor operations, without their Python.
    def update(batch: NStepTransitions, weights: Tensor | float) -> Tensor:
        """Take a gradient step, and return the errors `[N]`."""
        target = td_target(batch, network, target_network, config.reward_scale)
        error = network.value(batch.obs, batch.action) - target
        loss = q_loss(error, weights)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)
        return error.detach()

    def unpack(batch: NStepTransitions) -> NStepTransitions:
        return frames.unpack(batch) if frames else batch

    def replay() -> None:
        if isinstance(buffer, PrioritizedBuffer):
            # By the end, the weights undo all of the bias that the priorities bring.
            beta = min(0.4 + 0.6 * run.steps / config.steps, 1)
            drawn = buffer.sample(config.batch_size, beta)
            buffer.update_priorities(drawn.ids, update(unpack(drawn.data), drawn.weights))
        else:
            update(unpack(buffer.sample(config.batch_size)), weights=1.0)

    with setup.run(network, collector) as run:
        while run.running():  # Until config.steps. It also evaluates and saves, when that is due.
            left = max(1 - run.steps / config.exploration_steps, 0)
            explorer.epsilon = final_epsilon + left * (1 - final_epsilon)
            run.log(epsilon=explorer.epsilon.mean())
            rollout = collector.collect(config.rollout_steps)
            network.normalizer.update(rollout.obs)
            buffer.add(accumulator.push(frames.pack(rollout) if frames else rollout))
            # The accumulator holds back the latest steps, so the buffer lags behind the run.
            if len(buffer) > min(config.warmup, config.capacity - 1) and run.steps > config.warmup:
                for _ in range(config.updates):
                    replay()
                target_network.load_state_dict(network.state_dict())
    # The values `max_a Q(s, a)` are for `rl-mind check`.
    return run.finish().with_value(lambda obs: network.value(obs, network(obs)))


if __name__ == "__main__":
    main(train, Config)
