"""Every batched simulator gives `SyncVectorEnv`'s outputs, bit for bit."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode

from rl_mind.batched import make_simulator
from tests.envs.batched.twins import CONTROL, MODES, TABULAR, TAXI, Twins

BOX_ACTIONS = ["CartPoleContinuous-v1", "Pendulum-v1", "MountainCarContinuous-v0"]


def long_run(name, mode, **kwargs):
    twins = Twins(name, 2, mode, **kwargs)
    twins.reset(seed=7)
    twins.run(1300)
    twins.reset()
    twins.run(700)
    twins.assert_same_hidden_state()
    return twins


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CONTROL)
def test_classic_control_over_thousands_of_steps(name, mode, both_paths):
    twins = long_run(name, mode)
    assert twins.truncations if name == "Pendulum-v1" else twins.terminations


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", TABULAR)
def test_tables_over_thousands_of_steps(name, mode):
    twins = long_run(name, mode, max_episode_steps=150)
    assert twins.terminations + twins.truncations > 10


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CONTROL)
def test_both_sides_of_the_switch_to_arrays(name, mode):
    switch = make_simulator(name, 1)._physics.arrays_from
    paths = set()
    for num_envs in (1, switch - 1, switch):
        twins = Twins(name, num_envs, mode, max_episode_steps=21)
        twins.reset(seed=3)
        twins.run(50)
        twins.assert_same_hidden_state()
        paths.add(type(twins.fast))
    assert len(paths) == 2


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1"])
def test_hundreds_of_copies(name, mode):
    twins = Twins(name, 257, mode)
    twins.reset(seed=0)
    twins.run(40)
    assert twins.terminations > 257


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*CONTROL, "FrozenLake-v1", TAXI])
def test_resets_of_every_kind(name, mode, both_paths):
    twins = Twins(name, 3, mode, max_episode_steps=4)
    bounds = {"low": 0.1, "high": 0.3, "x_init": 0.5, "y_init": 7}
    twins.reset(seed=1)
    for steps in (0, 1, 4, 9):  # Four steps leave the copies awaiting a next-step reset.
        for kind in (
            {},
            {"seed": 5},
            {"seed": [None, 2**70, None]},
            bounds,
            {"reset_mask": np.array([False, True, False])},
            {"reset_mask": np.array([True, False, True]), "seed": 9, **bounds},
        ):
            twins.run(steps)
            twins.reset(**kind)
    twins.assert_same_hidden_state()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int64])
@pytest.mark.parametrize("name", BOX_ACTIONS)
def test_continuous_actions_of_any_dtype(name, dtype, both_paths):
    twins = Twins(name, 3, AutoresetMode.SAME_STEP)
    twins.reset(seed=11)
    twins.run(250, dtype)
    twins.assert_same_hidden_state()


@pytest.mark.filterwarnings("ignore:.*reward is an inf")
@pytest.mark.parametrize("name", BOX_ACTIONS)
def test_extreme_actions(name, both_paths):
    twins = Twins(name, 7, AutoresetMode.NEXT_STEP)
    twins.reset(seed=0)
    extremes = np.array([-np.inf, -1e30, -1, -0.0, 1e-30, 2, np.inf], np.float32)[:, None]
    for shift in range(7):
        twins.step(np.roll(extremes, shift))


@pytest.mark.parametrize("dtype", [np.int64, np.float32, np.float64])
def test_cars_at_top_speed_and_at_both_walls(dtype, both_paths):
    name = "MountainCar-v0" if dtype is np.int64 else "MountainCarContinuous-v0"
    twins = Twins(name, 2, AutoresetMode.NEXT_STEP, goal_velocity=1, max_episode_steps=-1)
    twins.reset(seed=0, low=0.55, high=0.6)
    seen = []
    for direction in np.repeat([-1, 1, -1, 1], 60):
        pushes = direction * twins.rng.uniform(0.9, 1.1, (2, 1))
        twins.step(np.full(2, direction + 1) if dtype is np.int64 else pushes.astype(dtype))
        seen.extend(twins.obs)
    assert np.min(seen, axis=0).tolist() == np.float32([-1.2, -0.07]).tolist()
    assert np.max(seen[60:], axis=0)[0] == np.float32(0.6)


@pytest.mark.filterwarnings("ignore:.*not within the observation space")
def test_acrobot_spinning_faster_than_its_caps(both_paths):
    twins = Twins("Acrobot-v1", 8, AutoresetMode.NEXT_STEP)
    twins.reset(seed=0, low=-30, high=30)
    twins.run(1)
    assert abs(twins.obs[:, 4:]).max(axis=0).tolist() == np.float32([4 * np.pi, 9 * np.pi]).tolist()
    twins.run(20)
    twins.assert_same_hidden_state()


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("CartPole-v0", {}),
        ("CartPole-v1", {"sutton_barto_reward": True, "render_mode": None}),
        ("CartPole-v1", {"max_episode_steps": 1, "disable_env_checker": True}),
        ("CartPoleContinuous-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 9.81, "max_episode_steps": -1}),
        ("Pendulum-v1", {"g": 2, "max_episode_steps": None}),
        ("MountainCar-v0", {"goal_velocity": 0.03}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.03}),
        ("FrozenLake8x8-v1", {}),
        ("FrozenLake-v1", {"is_slippery": False, "map_name": "8x8"}),
        ("FrozenLake-v1", {"desc": ["SFS", "FHF", "SFG"], "map_name": None}),
        ("FrozenLake-v1", {"success_rate": 0.9, "reward_schedule": (10, -1.5, -0.1)}),
        ("CliffWalking-v1", {}),
        ("CliffWalkingSlippery-v1", {}),
        (TAXI, {"is_rainy": True, "fickle_passenger": False}),
        (TAXI, {"is_rainy": True, "rainy_probability": 0.5, "fickle_probability": 0.9}),
    ],
    ids=str,
)
def test_supported_arguments(name, kwargs, both_paths):
    known = inspect.signature(load_env_creator(gym.spec(name).entry_point)).parameters
    if {"success_rate", "rainy_probability"} & (kwargs.keys() - known.keys()):
        assert make_simulator(name, 2, kwargs=kwargs) is None  # Newer than this Gymnasium.
        return
    twins = Twins(name, 2, AutoresetMode.SAME_STEP, **kwargs)
    twins.reset(seed=2)
    twins.run(220)


def test_disabled_auto_reset_waits_for_the_caller(both_paths):
    twins = Twins("CartPole-v1", 3, AutoresetMode.DISABLED)
    twins.reset(seed=0)
    for _ in range(100):
        ended = twins.step(twins.actions())
        if ended.any():
            with pytest.raises(gym.error.ResetNeeded, match="reset_mask"):
                twins.fast.step(twins.actions())
            twins.reset(reset_mask=ended)
    assert twins.terminations > 3


@pytest.mark.parametrize("name", [*CONTROL, *TABULAR])
def test_spaces_and_metadata(name):
    twins = Twins(name, 2, AutoresetMode.SAME_STEP)
    for kind in ("observation_space", "action_space"):
        for attribute in (kind, f"single_{kind}", "metadata", "num_envs", "render_mode"):
            assert getattr(twins.fast, attribute) == getattr(twins.sync, attribute)
