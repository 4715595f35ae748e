"""The examples on a task whose best actions and values are known."""

import importlib

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rl_mind.experiment import parse_flags

GAMMA, LIMIT = 0.8, 3
ROOMS = torch.eye(2)
BEST_DISCRETE, BEST_CONTINUOUS = [2, 0], [13.0, 17.0]


class TwoRooms(gym.Env):
    """The best action earns 1. In room 0 the episode then terminates, so its value is 1.

    Room 1 goes on until the time limit, so its value is 1 / (1 - γ) = 5. A learner that takes the
    limit for a termination finds about 2.1.
    """

    def __init__(self, continuous=False, tabular=False):
        self.continuous, self.tabular = continuous, tabular
        self.observation_space = Discrete(2) if tabular else Box(0, 1, (2,))
        # Far from (-1, 1), so that only actions scaled to the bounds can score.
        self.action_space = Box(10, 20, (1,)) if continuous else Discrete(3)

    def observe(self):
        return self.room if self.tabular else np.eye(2, dtype=np.float32)[self.room]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = int(self.np_random.integers(2))
        return self.observe(), {}

    def step(self, action):
        if self.continuous:
            assert 10 <= action[0] <= 20
            reward = 1 - float((action[0] - BEST_CONTINUOUS[self.room]) / 5) ** 2
        else:
            reward = float(action == BEST_DISCRETE[self.room])
        return self.observe(), reward, self.room == 0, False, {}


@pytest.fixture(autouse=True)
def registered():
    kinds = {"discrete": {}, "continuous": {"continuous": True}, "tabular": {"tabular": True}}
    for kind, kwargs in kinds.items():
        gym.register(f"{kind}-v0", TwoRooms, max_episode_steps=LIMIT, kwargs=kwargs)
    yield
    for kind in kinds:
        del gym.registry[f"{kind}-v0"]


ON_POLICY = "--num-envs 16 --rollout-steps 4 --hidden 16 --reward-scale 0.25"
OFF_POLICY = "--num-envs 4 --warmup 200 --batch-size 32 --hidden 32 --lr 0.01"
CONTINUOUS = f"--env continuous-v0 {OFF_POLICY} --steps 1600 --tau 0.3"
COMMANDS = [
    "q_learning --env tabular-v0 --steps 800 --epsilon 0.3",
    f"dqn --env discrete-v0 {OFF_POLICY} --steps 800 --rollout-steps 4 --updates 4 --n-step 1 "
    "--reward-scale 0.25",
    f"dqn --env discrete-v0 {OFF_POLICY} --steps 1200 --rollout-steps 4 --updates 4 --n-step 2 "
    "--prioritized --exploration-steps 50 --final-epsilon 0.02 --boldest-epsilon 0.02 "
    "--reward-scale 0.25",
    f"plain_dqn --env discrete-v0 {OFF_POLICY} --steps 1600 --target-every 10",
    "reinforce --env discrete-v0 --steps 1000 --lr 0.05",
    f"a2c --env discrete-v0 {ON_POLICY} --steps 6400 --lr 0.02",
    f"ppo --env discrete-v0 {ON_POLICY} --steps 3200 --lr 0.02",
    f"ppo --env continuous-v0 {ON_POLICY} --steps 5120 --lr 0.04",
    f"ddpg {CONTINUOUS} --noise 0.5 --hidden 32 32",
    f"td3 {CONTINUOUS} --target-noise 0.05",
    f"sac {CONTINUOUS} --temperature 0.005",
    f"tqc {CONTINUOUS} --temperature 0.005",
]


@pytest.mark.parametrize("command", COMMANDS, ids=[x.split()[0] for x in COMMANDS])
def test_finds_the_best_actions_and_their_values(command, tmp_path, monkeypatch):
    name, *flags = f"{command} --gamma {GAMMA} --eval-episodes 2 --quiet".split()
    example = importlib.import_module(f"rl_mind.examples.{name}")
    config = parse_flags(example.Config, args=[*flags, "--out", str(tmp_path)])
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # It is slow.
    result = example.train(config)

    with torch.no_grad():
        actions = result.actor.act(torch.arange(2) if name == "q_learning" else ROOMS)
        if "continuous" in command:
            assert actions.flatten().tolist() == pytest.approx(BEST_CONTINUOUS, abs=1)
        else:
            assert actions.tolist() == BEST_DISCRETE
        if name != "reinforce":  # It has no critic.
            values = result.actor.values.amax(-1) if name == "q_learning" else result.value(ROOMS)
            values = values / getattr(config, "reward_scale", 1)
            assert values.tolist() == pytest.approx([1, 1 / (1 - GAMMA)], rel=0.1, abs=0.15)


def test_q_learning_finds_the_shortest_way_through_a_grid(tmp_path):
    example = importlib.import_module("rl_mind.examples.q_learning")
    summary = example.train(example.Config(size=5, steps=6000, out=tmp_path, quiet=True)).summary
    assert summary["mean_return"] == pytest.approx(summary["optimal_return"], abs=1e-5)
    assert 0.8 < summary["optimal_return"] <= 0.93  # Eight steps at least.
