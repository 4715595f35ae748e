"""rl-mind's workloads. The same code runs on this checkout and on 0.4.0.

A workload is a generator: it sets up, yields a function to time, and cleans up when closed. The
function returns how many units of work it did (None for one).
"""

import copy
import gc
import itertools
from contextlib import closing

import psutil
import torch

from rl_mind import nn
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor, StochasticAction
from rl_mind.data import ReplayBuffer, Transitions
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.benchmarks import common


class CartPoleActor(Actor[StochasticAction]):
    def __init__(self):
        super().__init__()
        self.net = common.mlp(4, 2)

    def forward(self, obs):
        return StochasticAction(*common.sample_categorical(self.net(obs)))


class PendulumActor(Actor[Action]):
    def __init__(self):
        super().__init__()
        self.net = common.mlp(common.OBS_DIM, common.ACTION_DIM)

    def forward(self, obs):
        return Action(self.net(obs))


def _transitions(n):
    obs, action, *rest = common.random_rows(n)
    return Transitions(obs, Action(action), *rest)


def _full_buffer(capacity):
    buffer, chunk = ReplayBuffer(capacity), _transitions(1000)
    for _ in range(capacity // len(chunk)):
        buffer.add(chunk)
    return buffer


def step(name, num_envs, **options):
    env = VecEnv(name, num_envs, seed=0, **options)
    actions = [torch.from_numpy(batch) for batch in common.random_actions(name, num_envs)]
    with closing(env if hasattr(env, "close") else env.gym_env):
        yield common.stepping(env, actions)


def rollout(num_envs, n_steps):
    env = VecEnv("CartPole-v1", num_envs, seed=0, same_step_reset=True)
    collector = RolloutCollector(env, CartPoleActor())
    yield lambda: len(collector.collect(n_steps))


def actor_alone(num_envs):
    actor, obs = CartPoleActor(), torch.rand(num_envs, 4)

    @torch.no_grad()
    def run():
        for _ in range(32):
            actor(obs)
        return 32

    yield run


def episodes():
    collector = EpisodeCollector(VecEnv("CartPole-v1", 16, seed=0), CartPoleActor())
    yield lambda: sum(map(len, collector.collect(64)))


def off_policy():
    collector = TransitionCollector(VecEnv("Pendulum-v1", 1, seed=0), PendulumActor())
    buffer = _full_buffer(100_000)

    def run():
        buffer.add(collector.collect(1))
        buffer.sample(common.BATCH)

    yield run


def replay(capacity):
    buffer, row = _full_buffer(capacity), _transitions(1)

    def run():
        buffer.add(row)
        buffer.sample(common.BATCH)

    yield run


def evaluate():
    evaluator, actor = Evaluator(VecEnv("Pendulum-v1", 10, seed=0), every=1), PendulumActor()

    def run():
        evaluator.run(actor)

    yield run


def soft_update():
    source, target = PendulumActor(), PendulumActor()
    yield lambda: nn.soft_update(source, target, 0.005)


def td3_update(width, rows, is_captured):
    """The example's update, with the policy's step and the targets' at every call."""
    from rl_mind import capture
    from rl_mind.examples import td3

    config = td3.Config(hidden=(width, width))
    policy = td3.Policy(config, VecEnv(config.env, 1)).net
    critic = td3.Critic(common.OBS_DIM + common.ACTION_DIM, config.hidden)
    targets, weights = copy.deepcopy((policy, critic)), list(policy.parameters())
    optimizers = [torch.optim.Adam(x.parameters(), 1e-4, fused=True) for x in (policy, critic)]

    def update(batch):
        loss = td3.value_loss(critic, batch, td3.td_target(batch, *targets, config))
        optimizers[1].zero_grad()
        loss.backward()
        optimizers[1].step()
        optimizers[0].zero_grad()
        td3.policy_loss(policy, critic, batch.obs).backward(inputs=weights)
        optimizers[0].step()
        nn.soft_update(policy, targets[0], config.tau)
        nn.soft_update(critic, targets[1], config.tau)

    # Fresh rows, since a network that has fitted one batch computes with slow, tiny numbers.
    step, batches = capture(update) if is_captured else update, _full_buffer(100_000)
    batches = itertools.cycle([batches.sample(rows) for _ in range(256)])
    for _ in range(3):
        step(next(batches))
    yield lambda: step(next(batches))


def buffer_memory(capacity):
    """How much the process grows for a full buffer, over the bytes of the rows in it."""
    _full_buffer(2000).sample(common.BATCH)  # Loads the code that the measured buffer will run.
    gc.collect()
    before = psutil.Process().memory_info().rss
    buffer = _full_buffer(capacity)
    buffer.sample(common.BATCH)
    grown = psutil.Process().memory_info().rss - before
    return grown / (len(buffer) * sum(field.nbytes for field in common.random_rows(1)))
