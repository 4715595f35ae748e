"""A reward for each agent is refused, on every back end."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from rl_mind.env import VecEnv
from rl_mind.env._recipe import Recipe
from tests.collect.toys import Counter

REWARDS = [{"a": 1.0, "b": 0.0}, [1.0, 0.0], np.array([1.0, 0.0])]
REFUSAL = "no reward for each agent"
ACTIONS = torch.zeros(2, 1)


def wrapped(make):
    env = VecEnv(Counter, 2)
    env.gym_env = SyncVectorEnv([make] * 2)
    return env


ENVS = {
    "sync": lambda make: VecEnv(make, 2),
    "async": lambda make: VecEnv(make, 2, backend="async", num_workers=1),
    "SyncVectorEnv": lambda make: VecEnv.from_vector(SyncVectorEnv([make] * 2)),
    "AsyncVectorEnv": lambda make: VecEnv.from_vector(AsyncVectorEnv([make] * 2)),
    "gym_env": wrapped,
}


@pytest.mark.parametrize("reward", REWARDS, ids=["dict", "list", "array"])
@pytest.mark.parametrize("kind", ENVS)
def test_real_environments(kind, reward):
    with ENVS[kind](partial(Counter, reward=reward)) as env:
        env.reset()
        with pytest.raises(RuntimeError if kind == "async" else TypeError, match=REFUSAL):
            env.step(ACTIONS)


@pytest.mark.parametrize("rewards", [{"a": np.ones(2)}, [{"a": 1.0}] * 2, np.ones((2, 2))])
@pytest.mark.parametrize("way", ["step", "advance", "from_vector"])
def test_batched_environments(way, rewards, monkeypatch):
    envs, obs, flags = SyncVectorEnv([Counter] * 2), np.zeros((2, 1)), np.zeros(2, bool)
    if way == "advance":
        envs.advance = lambda _: (obs, obs, rewards, flags, flags)
    envs.step = lambda _: (obs, rewards, flags, flags, {})
    monkeypatch.setattr(Recipe, "make_simulator", lambda *_: envs)
    env = VecEnv.from_vector(envs) if way == "from_vector" else VecEnv(Counter, 2)
    env.reset()
    with pytest.raises(TypeError, match=REFUSAL):
        env.step(ACTIONS)


@pytest.mark.parametrize("reward", [2, np.float32(2), np.array([2]), torch.tensor([2.0])])
def test_one_number_passes_in_any_form(reward):
    env = VecEnv(Counter, 2, reward=reward)
    env.reset()
    assert env.step(ACTIONS).reward.tolist() == [2, 2]


def test_another_error_is_left_as_it_is():
    make = lambda: gym.wrappers.TransformReward(Counter(), lambda _: int("many rewards"))  # noqa: E731
    env = ENVS["SyncVectorEnv"](make)
    env.reset()
    with pytest.raises(ValueError, match="invalid literal"):
        env.step(ACTIONS)
