"""Ctrl-C at a random line of a loop, again and again, leaves only true data."""

import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action, Actor
from rl_mind.data import NStepAccumulator, PrioritizedBuffer, RingBuffer, SequenceBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.collect.toys import Dice, StepCounter
from tests.core.fingerprint import fingerprint
from tests.interrupting import interrupted, interrupted_at_each_line


class Blind(gym.Env):
    """Always observes 0, so nothing shows a gap. Its reward is 1000 × episode + time."""

    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)
    episode = steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.time = self.episode + 1, 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time, self.steps = self.time + 1, self.steps + 1
        return np.zeros(1, np.float32), 1000 * self.episode + self.time, False, self.time == 30, {}


class Level(Actor):
    def __init__(self):
        super().__init__()
        self.level = torch.nn.Parameter(torch.zeros(()))

    def forward(self, obs):
        return Action((obs[:, -1] < self.level).long())


@settings(max_examples=12)
@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_no_window_or_n_step_return_spans_a_gap(seed, recurrent, copied):
    rng = random.Random(seed)
    collector = RolloutCollector(VecEnv(Blind, 2, 0, True), StepCounter() if recurrent else Level())
    windows, accumulator, returns = (
        SequenceBuffer(120, 4, 2),
        NStepAccumulator(2, 0.5),
        RingBuffer(99),
    )
    stored = []

    def iteration():
        rollout = collector.collect(rng.randint(1, 5))
        rollout = rollout.clone() if copied else rollout
        windows.add(rollout)
        # Each action becomes its step's reward, to check the sum against.
        returns.add(accumulator.push(replace(rollout, action=Action(rollout.reward))))
        stored.append(len(rollout))

    for _ in range(25):
        line = rng.randrange(6000)
        while not interrupted(iteration, line):  # The iteration was shorter than that.
            assert line > 0
            line //= 2
        iteration()
        if rng.random() < 0.2:
            collector.reset()
    assert collector.env.gym_unwrapped[0].steps > sum(stored) + 10, "there are too few gaps"
    batch = windows.sample(300)
    both = batch.valid[1:] & batch.valid[:-1]
    assert both.sum() > 300 and (batch.steps.reward.diff(dim=0)[both] == 1).all()
    batch = returns.sample(300)
    first, has_two = batch.action.value, batch.discount == 0.25
    assert has_two.any() and torch.equal(batch.reward, first + has_two * 0.5 * (first + 1))


def test_an_n_step_return_stops_at_steps_that_were_never_added():
    collector, accumulator = (
        RolloutCollector(VecEnv(Blind, 1, 0, True), Level()),
        NStepAccumulator(2, 1),
    )
    first = accumulator.push(collector.collect(2))
    collector.collect(3)
    second, third = (accumulator.push(collector.collect(2)) for _ in range(2))
    rewards = torch.cat([first.reward, second.reward, third.reward]).tolist()
    assert rewards == [2003, 1002, 2013, 2015, 2017]


@pytest.mark.parametrize("kind", [RingBuffer, PrioritizedBuffer])
@pytest.mark.parametrize("filled", [0, 3, 5])
def test_an_add_happens_whole_or_not_at_all(kind, filled):
    source = RolloutCollector(VecEnv(Dice, 1, 0, True), Level()).collect(9).flatten()

    def started():
        buffer = kind(5)
        buffer.add(source[:filled])
        return buffer

    done = started()
    done.add(source[5:])
    outcomes = {
        repr(fingerprint(x)) for x in interrupted_at_each_line(started, lambda x: x.add(source[5:]))
    }
    assert outcomes == {repr(fingerprint(started())), repr(fingerprint(done))}


def test_priorities_are_updated_whole_or_not_at_all():
    def started():
        buffer = PrioritizedBuffer(8, alpha=1)
        buffer.add(Action(torch.arange(8)))
        return buffer

    def update(buffer):
        buffer.update_priorities(torch.tensor([1, 6]), torch.tensor([9.0, 4.0]))

    for buffer in interrupted_at_each_line(started, update):
        assert buffer._tree.total == pytest.approx(buffer._tree.weights.sum())


@settings(max_examples=12)
@given(st.integers(0, 999))
def test_the_best_actor_is_always_that_of_the_best_result(seed):
    rng, actor = random.Random(seed), Level()
    evaluator = Evaluator(VecEnv(Dice, 2, 0), every=1, fixed_starts=True)
    for step in range(1, 30):
        actor.level.data.fill_(step / 30)
        interrupted(lambda: evaluator.run_if_needed(step, actor), rng.randrange(2500))  # noqa: B023
        assert actor.training and torch.is_grad_enabled()
        best = [result for result in evaluator.history if result.is_best]
        assert evaluator.best_reward == (best[-1].mean if best else -np.inf)
        if best:
            assert evaluator.best_actor.level == best[-1].step / 30
    assert 0 < len(evaluator.history) < 29


@settings(max_examples=12)
@given(st.integers(0, 999))
def test_a_checkpoint_is_always_a_whole_one(tmp_path_factory, seed):
    rng, path = random.Random(seed), tmp_path_factory.mktemp("saves") / "run"

    def build():
        return {
            "collector": RolloutCollector(VecEnv(Dice, 1, 0, True), Level()),
            "buffer": RingBuffer(99),
        }

    run = build()
    checkpoint.save(path, **run)
    for _ in range(8):
        run["buffer"].add(run["collector"].collect(2).flatten())
        stopped = interrupted(lambda: checkpoint.save(path, **run), rng.randrange(4000))
        loaded = build()
        checkpoint.load(path, **loaded)
        assert len(loaded["buffer"]) == loaded["collector"].steps
        assert stopped or fingerprint(loaded) == fingerprint(run)
