"""A resumed run is exact even if its loop changes things that `TrainingRun` was not told of."""

import copy
import itertools
import random
import signal
from collections import deque, namedtuple
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from torch import nn

from rl_mind import checkpoint
from rl_mind.collectors import TransitionCollector
from rl_mind.core import Action, Actor
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import RunConfig, TrainingRun, UsageError, seed_everything
from tests.collect.toys import Dice

Memory = namedtuple("Memory", "obs weight")
decay = 1.0


class Policy(Actor):
    def __init__(self, steps):
        super().__init__()
        self.net, self.noise, self.planned = nn.Linear(2, 2), 1.0, steps

    def forward(self, obs):
        return Action((self.net(obs) + self.noise * torch.randn(len(obs), 2)).argmax(-1))


class Agent:
    def __init__(self, actor):
        self.optimizers = [torch.optim.Adam(actor.parameters(), 0.1)]
        self.memory, self.generator = deque(maxlen=5), np.random.default_rng(0)


def anneal():
    global decay
    decay *= 0.9


def start(config):
    seed_everything(0)
    actor = Policy(config.steps)
    return actor, TrainingRun("own", config, Evaluator(VecEnv(Dice, 2, 9), 4), actor)


def train(config, stop_at=None):
    global decay
    actor, run = start(config)
    agent, target, buffer = Agent(actor), copy.deepcopy(actor), ReplayBuffer(20)
    collector = TransitionCollector(VecEnv(Dice, 2, 0), actor)
    schedule = torch.optim.lr_scheduler.StepLR(agent.optimizers[0], 2)
    average, losses, decay, total = torch.zeros(2), [], 1.0, config.steps
    with run:
        updates = 0
        while run.running(updates):
            buffer.add(collector.collect(1))
            agent.memory.append(Memory(buffer.sample(3).obs, agent.generator.random()))
            drawn = random.choice(agent.memory)
            loss = (
                drawn.weight * (actor.net(drawn.obs) - decay * target.net(average)).square().mean()
            )
            agent.optimizers[0].zero_grad()
            loss.backward()
            agent.optimizers[0].step()
            schedule.step()
            anneal()
            average = 0.5 * average + drawn.obs.mean(0)
            losses.append(loss.item())
            updates, actor.noise = updates + 1, actor.noise / 2
            if updates % 3 == 0:
                target = copy.deepcopy(actor)
            if updates == stop_at:
                signal.raise_signal(signal.SIGINT)
    return losses, actor.net.weight.tolist(), actor.noise, actor.planned, total


@pytest.mark.filterwarnings("error")
def test_whatever_the_loop_changes_is_restored_and_nothing_else():
    unbroken = train(RunConfig(steps=12, out=Path("unbroken"), quiet=True))
    for stop_at in (4, 7):
        with pytest.raises(KeyboardInterrupt):
            train(RunConfig(steps=10, out=Path("run"), quiet=True, resume=stop_at > 4), stop_at)
    assert train(RunConfig(steps=12, out=Path("run"), quiet=True, resume=True)) == unbroken


@dataclass
class Row:
    folder: Path
    time: datetime


def loop_in_a_helper(run, actor, stop_at):
    optimizer, mean = torch.optim.Adam(actor.parameters(), 0.1), RunningMeanStd()
    legacy, space = np.random.RandomState(0), gym.spaces.Discrete(9, seed=0)
    rivals, rows, steps, first = [], [], 0, None
    while run.running(steps) and (steps := steps + 1):
        mean.update(legacy.rand(2) + space.sample())
        if steps == 1:
            average, first = 0.0, copy.deepcopy(actor)
        average = average / 2 + float(mean.var)
        rivals.append(copy.deepcopy(actor))
        rows.append(Row(run.folder, datetime.now()))
        optimizer.zero_grad()
        (average * actor.net(random.choice(rivals).net.bias + first.net.bias)).sum().backward()
        optimizer.step()
        if steps == stop_at:
            signal.raise_signal(signal.SIGINT)
    return actor.net.weight.tolist(), [type(row.time) for row in rows]


@pytest.mark.filterwarnings("error")
def test_so_are_a_helpers_variables_snapshots_and_logs():
    def trained(out, stop_at=None):
        actor, run = start(RunConfig(steps=8, out=Path(out), quiet=True, resume=Path(out).exists()))
        with run:
            return loop_in_a_helper(run, actor, stop_at)

    with pytest.raises(KeyboardInterrupt):
        trained("run", stop_at=4)
    assert trained("run") == trained("unbroken")


def test_neither_an_error_nor_a_run_that_never_began_blocks_a_folder():
    config = RunConfig(steps=3, out=Path("run"), quiet=True)
    with pytest.raises(ValueError, match="a typo"), start(config)[1] as run:
        (run.folder / "notes.txt").write_text("mine")
        raise ValueError("a typo")
    unused = start(config := replace(config, resume=True))
    with start(config)[1] as run:
        assert not run.running(3) and run.folder == unused[1].folder
    assert Path("run/notes.txt").read_text() == "mine"


def resumed(loop):
    loop(RunConfig(steps=3, out=Path("run"), quiet=True))
    loop(RunConfig(steps=6, out=Path("run"), quiet=True, resume=True))


def test_what_cannot_be_put_back_is_refused_by_name():
    def loop(config):
        (actor, run), optimizer, steps = start(config), None, 0
        with run:
            while run.running(steps := steps + 1):
                optimizer = optimizer or torch.optim.Adam(actor.parameters())

    with pytest.raises(UsageError, match="changed optimizer, and it cannot be put back"):
        resumed(loop)


def test_a_loop_that_counts_from_zero_again_is_refused():
    def loop(config):
        with start(config)[1] as run:
            for step in itertools.count():
                if not run.running(step):
                    break

    with pytest.raises(UsageError, match="had taken 3 steps, but its loop has begun again"):
        resumed(loop)


def test_a_bare_environment_starts_afresh_and_says_so():
    def loop(config):
        env, steps = gym.make("CartPole-v1"), 0
        with start(config)[1] as run:
            while run.running(steps):
                steps += len(env.reset())

    with pytest.warns(checkpoint.InexactResumeWarning, match="env cannot be saved"):
        resumed(loop)


def test_a_count_that_an_environment_shows_only_later_is_restored():
    class Curriculum(Dice):
        def __init__(self):
            self.episodes = 0

        def reset(self, **options):
            self.episodes += 1
            return super().reset(**options)

    saved, loaded = (TransitionCollector(VecEnv(Curriculum, 1, 0), Policy(0)) for _ in range(2))
    saved.collect(40)
    checkpoint.save("saved", collector=saved)
    checkpoint.load("saved", collector=loaded)
    assert loaded.env.gym_unwrapped[0].episodes == saved.env.gym_unwrapped[0].episodes > 4
