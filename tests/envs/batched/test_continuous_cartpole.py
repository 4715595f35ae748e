import gymnasium as gym
import numpy as np
import pytest

from rl_mind.envs import ContinuousCartPoleEnv


def test_full_and_clipped_pushes_are_those_of_cartpole():
    continuous, discrete = gym.make("CartPoleContinuous-v1"), gym.make("CartPole-v1")
    continuous.reset(seed=0)
    discrete.reset(seed=0)
    for push in (1.0, -1.0, 5.0, -np.inf):
        obs, *rest = continuous.step(np.array([push]))
        expected, *expected_rest = discrete.step(int(push > 0))
        assert (obs.tolist(), rest) == (expected.tolist(), expected_rest)


def test_half_the_force_gives_half_the_acceleration():
    env = ContinuousCartPoleEnv()
    speeds = []
    for push in (1.0, 0.5):
        env.reset(options={"low": 0, "high": 0})
        speeds.append(env.step([push])[0][1])
    assert speeds[0] == 2 * speeds[1] > 0
    assert (env.force_mag, env.action_space) == (10, gym.spaces.Box(-1, 1, (1,), np.float64))


def test_a_wide_action_is_refused():
    env = ContinuousCartPoleEnv()
    env.reset()
    with pytest.raises(ValueError, match=r"one number.*\(2,\)"):
        env.step([0.1, 0.2])
