"""Gymnasium's vector wrappers around `gym_env`, and infos that differ between copies."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.vector import SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import vector

from rl_mind.env import VecEnv

ACTIONS = torch.zeros(2, 1)


def pendulums(same_step, **options):
    return VecEnv("Pendulum-v1", 2, 0, same_step, max_episode_steps=3, **options)


def play(env):
    env.reset()
    steps = [env.step(ACTIONS) for _ in range(8)]
    return torch.stack([torch.stack([step.obs, step.next_obs]) for step in steps])


@pytest.mark.parametrize("backend", ["batched", "sync"])
@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        vector.DictInfoToList,
        vector.RecordEpisodeStatistics,
        lambda env: vector.DictInfoToList(vector.RecordEpisodeStatistics(env)),
        vector.ClipAction,
        partial(vector.RescaleAction, min_action=-1.0, max_action=1.0),
        partial(vector.TransformAction, func=np.negative),
        partial(vector.ClipReward, min_reward=-1),
        vector.NormalizeReward,
        partial(vector.TransformReward, func=list),
    ],
)
def test_stock_wrappers_leave_next_obs_true(wrap, same_step, backend):
    env = pendulums(same_step, backend=backend)
    env.gym_env = wrap(env.gym_env)
    assert torch.equal(play(env), play(pendulums(same_step)))


def test_info_is_a_list_under_dict_info_to_list():
    env = VecEnv("FrozenLake-v1", 2, 0)
    env.gym_env = vector.DictInfoToList(env.gym_env)
    env.reset()
    assert env.info == [{"prob": 1}, {"prob": 1}]


@pytest.mark.parametrize("same_step", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("TransformObservation", {"func": np.negative}),
        ("FlattenObservation", {}),
        ("ReshapeObservation", {"shape": (3, 1)}),
        ("RescaleObservation", {"min_obs": -1.0, "max_obs": 1.0}),
        ("DtypeObservation", {"dtype": np.float64}),
    ],
)
def test_observation_wrappers_reach_next_obs_or_are_refused(name, options, same_step):
    env = pendulums(same_step)
    if same_step:
        with pytest.raises((AssertionError, ValueError)):  # By Gymnasium itself.
            env.gym_env = getattr(vector, name)(env.gym_env, **options)
        return
    env.gym_env = getattr(vector, name)(env.gym_env, **options)
    space = {"observation_space": None} if "func" in options else {}
    each = partial(getattr(gym.wrappers, name), **options, **space)
    assert torch.equal(play(env), play(pendulums(same_step, wrappers=[each])))


class Edited(VectorWrapper):
    def __init__(self, env, edit):
        super().__init__(env)
        self.edit = edit

    def step(self, actions):
        obs, *others, info = self.env.step(actions)
        obs, info = self.edit(obs, info)
        return obs, *others, info


def edited(edit):
    env = pendulums(True)
    env.gym_env = Edited(env.gym_env, edit)
    return env


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda obs, info: (2 * obs, info), "changes observations but not"),
        (lambda obs, info: (np.negative(obs, out=obs), info), "changes observations but not"),
        (lambda obs, info: (obs, {}), "next_obs is unknown"),
    ],
)
def test_a_wrapper_that_would_falsify_next_obs_is_refused(edit, message):
    with pytest.raises(RuntimeError, match=message):
        play(edited(edit))


def test_a_wrapper_may_change_final_observations_too_and_give_them_densely():
    def double(obs, info):
        return 2 * obs, {"final_obs": 2 * np.stack(info["final_obs"])} if info else {}

    assert torch.equal(play(edited(double)), 2 * play(pendulums(True)))


def test_another_reset_mode_is_refused():
    env = pendulums(True)
    with pytest.raises(ValueError, match="same_step_reset"):
        env.gym_env = SyncVectorEnv([partial(gym.make, "Pendulum-v1")] * 2)


def test_a_wrapper_that_gives_no_numpy_arrays_is_refused():
    class ArrayConversion(VectorWrapper):
        """Gymnasium's own needs an optional package."""

    env = pendulums(False)
    with pytest.raises(TypeError, match="must give NumPy arrays"):
        env.gym_env = ArrayConversion(env.gym_env)


class Reporter(gym.Env):
    """Copy `i`, which is seeded `i`, reports `values[i]`."""

    observation_space = action_space = gym.spaces.Discrete(1)

    def __init__(self, values):
        self.values = values

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.value = self.values[seed]
        return 0, {"speed": self.value}

    def step(self, action):
        return 0, 0, True, False, {"car": {"speed": self.value}}


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([0, 0.75], np.float64),
        ([0, 2.0], np.int64),
        ([True, 5], np.int64),
        ([True, False], np.bool_),
        ([0, np.nan], np.float64),
        ([np.float32(1), 0.1], np.float64),
        ([np.uint8(1), -300], np.int64),
        ([0.5, 2**53 + 1], object),
        ([1, 2**70], object),
        ([0.5, None], object),
        ([None, 1], object),
        ([1, "2"], object),
        ([1, {"a": 2}], object),
        ([{"a": 2}, 1], object),
        ([np.array([1, 2]), np.array([0.5, 1])], np.float64),
        ([np.array([1, 2]), np.array([3])], object),
        ([np.array([1, 2]), 3], object),
        ([np.array([1, 2]), [3, 4]], np.int64),
        ([np.array(["a"]), np.array(["abc"])], "U3"),
    ],
)
def test_infos_are_merged_without_loss(values, dtype):
    env = VecEnv(partial(Reporter, values), 2, 0, same_step_reset=True)
    env.reset()
    env.step([0, 0])
    for info in (env.info, env.info["final_info"]["car"]):
        assert info["speed"].dtype == dtype and info["_speed"].all()
        for got, value in zip(info["speed"], values, strict=True):
            np.testing.assert_equal(got, value)


@pytest.mark.parametrize("backend", ["batched", "sync"])
def test_a_lake_that_restarts_does_not_round_the_others_probabilities(backend):
    env = VecEnv("FrozenLake-v1", 4, 0, backend=backend)
    env.reset()
    seen = set()
    for _ in range(40):
        env.step([1] * 4)
        seen.update(env.info["prob"].round(3).tolist())
    assert seen == {0.333, 1}
