"""torch's global settings and wrappers, from the environment to the buffer."""

import pytest
import torch

from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import (
    NStepAccumulator,
    PrioritizedBuffer,
    ReplayBuffer,
    SequenceBuffer,
    minibatches,
)
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator, actor_policy, critic_bias
from tests.collect.toys import Dice, StepCounter


class Linear(Actor):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 1)

    def forward(self, obs):
        return Action(self.layer(obs))


def pendulum():
    return VecEnv("Pendulum-v1", 2, 0, True, max_episode_steps=9)


def test_cpu_data_stays_there_under_another_default_device():
    actor, ring, prioritized = Linear(), ReplayBuffer(20), PrioritizedBuffer(20)
    windows, accumulator = SequenceBuffer(20, 2, 1), NStepAccumulator(2, 0.9)
    with torch.device("meta"):
        collector, evaluator = RolloutCollector(pendulum(), actor), Evaluator(pendulum(), 0)
        for _ in range(2):
            rollout = collector.collect(6)
            windows.add(rollout), prioritized.add(accumulator.push(rollout))
            ring.add(TransitionCollector(pendulum(), actor).collect(2))
            result = evaluator.run_if_needed(1, actor)
        rollout.set_([0, 1], rollout[2:4])
        found = [
            ring.sample(3).obs,
            prioritized.sample(3).weights,
            windows.sample(3).mask,
            next(minibatches(rollout, 2)).obs,
            EpisodeCollector(pendulum(), actor).collect(1)[0].obs,
            result.rewards,
            critic_bias(pendulum(), actor, lambda obs, _: obs[:, 0], 0.1).returns,
        ]
    assert all(tensor.is_cpu for tensor in found)


@pytest.fixture
def float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def test_observations_and_rewards_follow_a_float64_default(float64):
    actor, env = Linear(), pendulum()
    batch = TransitionCollector(env, actor).collect(2)
    assert {batch.obs.dtype, batch.reward.dtype, batch.action.value.dtype} == {torch.float64}
    assert Evaluator(env, 0).run(actor).shape == (2,)
    assert actor_policy(actor, env.action_space)(env.observation_space.sample()).shape == (1,)
    assert VecEnv("Pendulum-v1", 1, keep_dtype=True).reset().dtype == torch.float32


def test_autocast_leaves_no_half_precision_in_what_is_recorded():
    actor, buffer, own_half = Linear(), ReplayBuffer(9), ReplayBuffer(9)
    with torch.autocast("cpu", torch.bfloat16):
        assert TransitionCollector(pendulum(), actor).collect(1).action.value.dtype == torch.float32
        buffer.add(actor(torch.ones(1, 3)))
    buffer.add(Action(torch.full((9, 1), 1.001)))
    assert buffer.sample(1).value.item() == pytest.approx(1.001)
    own_half.add(Action(torch.ones(1, dtype=torch.bfloat16)))
    assert own_half.sample(1).value.dtype == torch.bfloat16


def test_a_compiled_recurrent_actor_keeps_its_memory():
    actor, env = torch.compile(StepCounter(), backend="eager"), VecEnv(Dice, 2, 0, True)
    rollout = RolloutCollector(env, actor).collect(9)
    assert torch.equal(rollout.state.value - 100, rollout.obs[..., 0])
    evaluator = Evaluator(env, 0, fixed_starts=True)
    assert evaluator.run_if_needed(1, actor).mean == evaluator.run(StepCounter()).mean()
