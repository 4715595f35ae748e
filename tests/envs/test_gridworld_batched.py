"""`make_vec` and the `VecEnv` simulators equal `SyncVectorEnv`."""

import dataclasses
from functools import partial
from importlib.metadata import entry_points

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

import rl_mind.envs  # noqa: F401
from rl_mind.batched import BatchedEnv
from tests.envs.reference import worlds

pytestmark = pytest.mark.filterwarnings("ignore:the goal .* is unreachable", "ignore:max_steps=")

IDS = ["GridWorld-OneHot-v0", "GridWorld-MNIST-v0", "GridWorld-Tabular-v0"]
every_id = pytest.mark.parametrize("name", IDS)
limits = st.none() | st.integers(1, 12)


def sync(name, n, mode, **arguments):
    return SyncVectorEnv([partial(gym.make, name, **arguments)] * n, autoreset_mode=mode)


def simulator(name, n=3, mode=AutoresetMode.NEXT_STEP, spec=None, **arguments):
    factory = entry_points(group="rl_mind.simulators")[name].load()
    return factory(spec or gym.spec(name), n, mode, arguments)


def assert_same(got, expected):
    *got, got_info = got
    *expected, expected_info = expected
    assert data_equivalence(got, expected, exact=True), (got, expected)
    assert got_info.keys() == expected_info.keys()
    np.testing.assert_equal(*(list(i.get("final_obs", [])) for i in (got_info, expected_info)))


@every_id
@pytest.mark.parametrize("mode", AutoresetMode)
@settings(max_examples=20)
@given(worlds(), limits, st.integers(0, 1000))
def test_make_vec_equals_sync(name, mode, world, limit, seed):
    fast = gym.make_vec(name, 3, autoreset_mode=mode, max_episode_steps=limit, **world)
    slow = sync(name, 3, mode, max_episode_steps=limit, **world)
    assert isinstance(fast, BatchedEnv)
    assert_same(fast.reset(seed=seed), slow.reset(seed=seed))
    generator = np.random.default_rng(seed)
    for step, actions in enumerate(generator.integers(0, 4, (40, 3))):
        result = fast.step(actions)
        assert_same(result, slow.step(actions))
        mask = (result[2] | result[3]) & (mode is AutoresetMode.DISABLED)
        mask[step % 3] |= step % 13 == 12
        if mask.any():
            assert_same(*(env.reset(options={"reset_mask": mask}) for env in (fast, slow)))


def test_digits_stay_equal_over_many_blocks_of_draws():
    arguments = {"n_colors": 7, "pos_agent": np.ones((10, 10)), "image_size": 28, "flatten": False}
    fast, slow = (
        gym.make_vec(IDS[1], 2, vectorization_mode=mode, **arguments) for mode in (None, "sync")
    )
    assert fast.observation_space == slow.observation_space
    assert_same(fast.reset(seed=[8, 3]), slow.reset(seed=[8, 3]))
    for actions in np.random.default_rng(0).integers(0, 4, (600, 2)):
        assert_same(fast.step(actions), slow.step(actions))


@every_id
@settings(max_examples=15)
@given(worlds(), limits, st.integers(0, 15))
def test_saved_or_handed_over_copies_go_on_alike(name, world, limit, steps):
    arguments = {**world, "max_episode_steps": limit}
    fast, restored = simulator(name, **arguments), simulator(name, **arguments)
    fast.reset(seed=steps)
    generator = np.random.default_rng(steps)
    for actions in generator.integers(0, 4, (steps, 3)):
        fast.advance(actions)
    restored.load_state_dict(fast.state_dict())
    real = [gym.make(name, **arguments) for _ in range(3)]
    ended = fast.hand_over(real).tolist()
    for actions in generator.integers(0, 4, (20, 3)):
        result = fast.step(actions)
        assert_same(restored.step(actions), result)
        for i, env in enumerate(real):
            expected = (env.reset()[0], 0, False, False) if ended[i] else env.step(actions[i])[:4]
            np.testing.assert_equal([column[i] for column in result[:4]], list(expected))
            ended[i] = expected[2] or expected[3]


@pytest.mark.parametrize("change", [{"seed": 1}, {"step_reward": -1}, {"max_steps": 3}])
def test_a_state_from_another_world_is_refused(change):
    other = simulator(IDS[0], n_colors=3, **change)
    other.reset(seed=0)
    with pytest.raises(ValueError, match="made like this one"):
        simulator(IDS[0], n_colors=3).load_state_dict(other.state_dict())


@pytest.mark.parametrize(
    "arguments",
    [
        {"render_mode": "rgb_array"},
        {"map_seed": None, "n_colors": 2},
        {"colour": 3},
        {"spec": dataclasses.replace(gym.spec(IDS[0]), entry_point="elsewhere:GridWorldEnv")},
    ],
)
def test_the_factory_declines_when_it_would_differ(arguments):
    assert simulator(IDS[0], **arguments) is None


def test_make_vec_falls_back_on_real_copies_to_render():
    envs = gym.make_vec(IDS[0], 2, render_mode="rgb_array", h=3, w=3)
    envs.reset(seed=0)
    assert [frame.shape for frame in envs.render()] == [(240, 240, 3)] * 2


@pytest.mark.parametrize("mode", [None, "sync"])
def test_make_vec_honours_a_long_time_limit(mode):
    envs = gym.make_vec(IDS[0], 2, vectorization_mode=mode, h=3, w=3, max_episode_steps=50)
    envs.reset(seed=0)
    assert [envs.step(np.array([2, 2]))[3].all() for _ in range(50)] == [False] * 49 + [True]
