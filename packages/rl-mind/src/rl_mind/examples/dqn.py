"""Double DQN (van Hasselt et al., 2016), with n-step returns and optional prioritised replay.

A network learns the value of each action from replayed steps. In its targets, the network itself
picks the next action and an older copy of it values that action.

Beyond the paper: Adam minimises a plain squared error, and observations and layers are normalised.
Each copy of the environment explores at a rate of its own, an idea from Ape-X (Horgan et al.,
2018). With one low rate for all, the agent can settle on a fair policy and never see the states of
a better one. An n-step target includes exploring actions, so it is a little pessimistic.
"""

import copy
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

import rl_mind.envs  # noqa: F401  (registers GridWorld and CartPoleContinuous-v1)
from rl_mind.actors import EpsilonGreedy
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import (
    FrameStore,
    NStepAccumulator,
    NStepTransitions,
    PrioritizedBuffer,
    RingBuffer,
)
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
    UsageError,
    derive_seed,
    is_atari,
    main,
    require_spaces,
    standard_env,
)
from rl_mind.nn import RunningNormalizer, build_encoder, soft_update
from rl_mind.stacking import Stack
from rl_mind.support import is_image, is_vector


@dataclass(frozen=True, kw_only=True)
class Config(StackConfig):
    """Train double DQN. Atari's games, such as ALE/Pong-v5, have defaults of their own."""

    env: str = "CartPole-v1"
    """A Gymnasium id, with discrete actions. Observations are arrays, images or dicts."""
    steps: Count = 49_920
    """How many environment steps to train for."""
    num_envs: Count = 16
    """How many copies of the environment step together."""
    rollout_steps: Count = 16
    """Steps of each copy between updates."""
    updates: Count = 16
    """Gradient steps after each rollout. The target network is then brought up to date."""
    n_step: Count = 5
    """How many real rewards a target holds before it leans on the target network."""
    prioritized: bool = False
    """Replay steps with large errors more often (Schaul et al., 2016)."""
    warmup: Index = 1000
    """Steps before learning starts."""
    capacity: Count = 100_000
    """How many transitions the replay buffer keeps."""
    stacked_frames: bool = field(default=False, metadata={"omit_default": True})
    """The observations are stacks of frames, so replay can keep each frame once."""
    batch_size: Count = 128
    """Transitions in each gradient step."""
    hidden: tuple[Count, ...] = (64, 64)
    """Layer widths of the network."""
    lr: Scale = 2e-3
    """The learning rate."""
    gamma: Share = 0.99
    """The discount."""
    reward_scale: Scale = 0.1
    """Multiplies the rewards, so that the values to learn are of a handy size."""
    final_epsilon: Share = 0.04
    """The first copy's share of random actions falls from 1 to this."""
    boldest_epsilon: Share = 0.5
    """The last copy's falls to this, and the others' to values spread evenly between the two."""
    exploration_steps: Count = 5_000
    """The steps over which they fall."""
    eval_every: Count = 2048
    """Steps between evaluations."""
    eval_episodes: Count = 32
    """Episodes in each."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_envs == 1:
            self.refuse_flags("with one copy of the environment", "boldest_epsilon")


ATARI = Config(
    steps=10_000_000,
    num_envs=8,
    rollout_steps=256,
    updates=256,
    n_step=3,
    warmup=20_000,
    capacity=1_000_000,
    stacked_frames=True,
    batch_size=32,
    hidden=(512,),
    lr=1e-4,
    reward_scale=1.0,
    final_epsilon=0.01,
    boldest_epsilon=0.1,
    exploration_steps=250_000,
    eval_every=100_000,
    eval_episodes=8,
)


def tuned(config: Config) -> Config | None:
    """The defaults for the environment that the command line names."""
    return ATARI if is_atari(config.env) else None


class QNetwork(Actor[Action]):
    """Takes the action that it values most."""

    def __init__(self, env: VecEnv, hidden: tuple[int, ...]) -> None:
        super().__init__()
        space = env.observation_space
        self.normalizer = (
            RunningNormalizer(env.observation_dim) if is_vector(space) else nn.Identity()
        )
        # Normalised layers keep values from running away as they chase their own targets.
        self.net = build_encoder(space, [*hidden, env.n_actions], layer_norm=True)

    def forward(self, obs: Tensor) -> Action:
        return Action(self.net(self.normalizer(obs)).argmax(-1))

    def value(self, obs: Tensor, action: Action) -> Tensor:
        """The value `[N]` of each action."""
        values: Tensor = self.net(self.normalizer(obs))
        return values.gather(-1, action.value[:, None]).squeeze(-1)


def td_error(
    network: QNetwork, target_network: QNetwork, batch: NStepTransitions, config: Config
) -> Tensor:
    """How far `[N]` each value is above its target, `r + γ Q_target(s', argmax Q(s', a'))`."""
    with torch.no_grad():
        next_value = target_network.value(batch.next_obs, network(batch.next_obs))
        # The discount is gamma ** n, or 0 after a termination. A time limit is no termination.
        target = config.reward_scale * batch.reward + batch.discount * next_value
    return network.value(batch.obs, batch.action) - target


def q_loss(error: Tensor, weights: Tensor | float) -> Tensor:
    """The mean squared error. The `weights` `[N]` undo the bias of prioritised replay."""
    return (weights * error.square()).mean()


def state_value(network: QNetwork, obs: Tensor) -> Tensor:
    """`max Q(s, a)` `[N]`. Only `rl-mind check` uses it."""
    return network.value(obs, network(obs))


def make_env(config: Config, copies: int, use: str) -> VecEnv:
    """`copies` of the environment for each seed, with other episodes for each `use`."""
    seeds = [derive_seed(seed, use) for seed in config.each_seed]
    return standard_env(config.env, copies, seeds, training=use == "train", device=config.device)


def make_actor(config: Config, env: VecEnv) -> QNetwork:
    require_spaces(env, observations=["box", "multi-discrete", "dict"], actions="discrete")
    return QNetwork(env, config.hidden)


def count_frames(env: VecEnv) -> int:
    space = env.observation_space
    if not (is_image(space) and space.shape and space.dtype in ("uint8", "bool")):
        raise UsageError(f"--stacked-frames needs stacks of uint8 frames, not {space}.")
    return space.shape[0]


def train(config: Config) -> RunResult:
    stack = Stack(config.each_seed)  # An agent for each seed. Their rows take turns in a batch.
    env = make_env(config, config.num_envs, "train")
    network = stack.module(make_actor, config, env).to(config.device)
    target_network = copy.deepcopy(network)
    optimizer = torch.optim.Adam(network.parameters(), config.lr, fused=True)
    accumulator = NStepAccumulator(config.n_step, config.gamma)
    buffer: PrioritizedBuffer[NStepTransitions] | RingBuffer[NStepTransitions]
    if config.prioritized:
        buffer = stack.buffer(PrioritizedBuffer[NStepTransitions](config.capacity))
    else:
        buffer = stack.buffer(RingBuffer[NStepTransitions](config.capacity))
    frames = None
    if config.stacked_frames:  # The accumulator and the buffer then hold only ids of frames.
        kept = len(stack) * (config.capacity + config.n_step * config.num_envs)
        frames = FrameStore(kept, n_stack=count_frames(env))
    explorer = EpsilonGreedy(network, 1.0, env.n_actions)
    final_epsilon = torch.linspace(config.final_epsilon, config.boldest_epsilon, config.num_envs)
    final_epsilon = final_epsilon.repeat_interleave(len(stack))
    collector = RolloutCollector(env, explorer)
    eval_env = make_env(config, config.eval_episodes, "eval")
    evaluator = StackedEvaluator(stack, eval_env, config.eval_every, ties="latest", cut=True)

    def learn(batch: NStepTransitions, weights: Tensor | float) -> Tensor:
        """Take a gradient step, and return the errors `[N]`."""
        error = td_error(network, target_network, frames.unpack(batch) if frames else batch, config)
        loss = q_loss(error, weights)
        optimizer.zero_grad()
        stack.backward(loss)
        optimizer.step()
        run.log(loss=loss)
        return error.detach()

    state = {
        "target_network": target_network,
        "optimizer": optimizer,
        "accumulator": accumulator,
        "buffer": buffer,
        "collector": collector,
    } | ({"frames": frames} if frames else {})
    with TrainingRun("dqn", config, evaluator, network, **state) as run:
        while run.running(steps := collector.steps // len(stack)):  # It also evaluates and saves.
            left = max(1 - steps / config.exploration_steps, 0)
            explorer.epsilon = final_epsilon + left * (1 - final_epsilon)
            run.log(epsilon=explorer.epsilon.mean())
            rollout = collector.collect(config.rollout_steps)
            if isinstance(network.normalizer, RunningNormalizer):
                network.normalizer.update(rollout.obs)
            buffer.add(accumulator.push(frames.pack(rollout) if frames else rollout))
            is_full = len(buffer) == config.capacity and steps >= config.warmup
            if len(buffer) <= config.warmup and not is_full:
                continue
            for _ in range(config.updates):
                if isinstance(buffer, PrioritizedBuffer):
                    # By the end, the weights undo all of the bias that the priorities bring.
                    beta = min(0.4 + 0.6 * (collector.steps // len(stack)) / config.steps, 1)
                    drawn = buffer.sample(config.batch_size, beta)
                    buffer.update_priorities(drawn.ids, learn(drawn.data, drawn.weights))
                else:
                    learn(buffer.sample(config.batch_size), weights=1.0)
            soft_update(network, target_network, tau=1)  # A copy, the normaliser included.
    result = run.finish(make_env(config, TEST_EPISODES, "test"))
    return result.with_value(partial(state_value, network))


if __name__ == "__main__":
    main(train, Config, tuned)
