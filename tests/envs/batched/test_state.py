"""Handing over to real environments, saving, and who owns which memory."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from rl_mind.batched import Draws, make_simulator
from tests.envs.batched.twins import CONTROL, MODES, TABULAR, Twins, assert_identical, make_sync


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*CONTROL, "FrozenLake-v1"])
@pytest.mark.parametrize("steps", [0, 5, 12], ids=["fresh", "mid-episode", "just ended"])
def test_real_environments_carry_on_after_a_hand_over(name, mode, steps, both_paths):
    twins = Twins(name, 2, mode, max_episode_steps=12)
    twins.reset(seed=4)
    twins.run(steps)
    twins.assert_same_hidden_state()
    heir = make_sync(name, 2, mode, max_episode_steps=12)
    heir._autoreset_envs = twins.fast.hand_over(heir.envs)
    twins.fast = heir
    twins.run(15)


def test_a_fallen_pole_is_handed_over_as_fallen():
    twins = Twins("CartPole-v1", 2, AutoresetMode.NEXT_STEP)
    twins.reset(seed=0)
    while not twins.terminations:
        twins.run(1)
    twins.assert_same_hidden_state()
    twins.run(100)  # Handing over left the simulator as it was.


def test_nothing_is_handed_over_before_the_first_reset():
    heir = make_sync("CartPole-v1", 2, AutoresetMode.NEXT_STEP)
    assert make_simulator("CartPole-v1", 2).hand_over(heir.envs).tolist() == [False, False]
    assert not any(env.get_wrapper_attr("has_reset") for env in heir.envs)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*CONTROL, *TABULAR])
def test_a_saved_state_resumes_exactly(name, mode, both_paths):
    twins = Twins(name, 2, mode, max_episode_steps=12)
    twins.reset(seed=4)
    for steps in (0, 5, 7, 1):
        twins.run(steps)
        state, info = twins.fast.state_dict(), twins.fast.last_info()
        frozen = pickle.dumps(state)
        twins.fast.reset(seed=99)
        twins.fast.step(twins.actions())
        if steps == 5:
            twins.fast = make_simulator(name, 2, mode, {"max_episode_steps": 12})
        twins.fast.load_state_dict(state)
        assert_identical(twins.fast.last_info(), info)
    twins.reset(reset_mask=np.array([True, False]))
    twins.run(30)
    assert_identical(state, pickle.loads(frozen))


@pytest.mark.parametrize("name", [*CONTROL, "FrozenLake-v1"])
def test_pickles_and_deep_copies_carry_on_alone(name, both_paths):
    twins = Twins(name, 2, AutoresetMode.SAME_STEP, max_episode_steps=4)
    twins.reset(seed=4)
    for clone in (copy.deepcopy, lambda simulator: pickle.loads(pickle.dumps(simulator))):
        original, twins.fast = twins.fast, clone(twins.fast)
        original.step(twins.actions())
        twins.run(10, np.float64 if "Continuous" in name else None)
        twins.assert_same_hidden_state()


def test_a_mismatched_state_is_refused_and_changes_nothing():
    def state_of(*arguments):
        simulator = make_simulator(*arguments)
        simulator.reset(seed=1)
        return simulator.state_dict()

    good = state_of("CartPole-v1", 2)
    twins = Twins("CartPole-v1", 2, AutoresetMode.NEXT_STEP)
    twins.reset(seed=0)
    for bad in (
        state_of("CartPole-v1", 3),
        state_of("CartPoleContinuous-v1", 2),
        state_of("CartPole-v1", 2, AutoresetMode.SAME_STEP),
        state_of("CartPole-v1", 2, AutoresetMode.NEXT_STEP, {"max_episode_steps": 9}),
        good | {"state": {"state": np.zeros((2, 3))}},
        good | {"generators": {0: good["generators"][0]}},
        good | {"generators": {0: good["generators"][0], 1: {"seed": 1, "position": {}}}},
        {},
        None,
    ):
        with pytest.raises(ValueError, match="state must come from"):
            twins.fast.load_state_dict(bad)
        twins.run(10)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", [*CONTROL, "FrozenLake-v1"])
def test_advance_gives_arrays_that_the_caller_may_overwrite(name, mode, both_paths):
    twins = Twins(name, 2, mode, max_episode_steps=3)
    twins.reset(seed=0)
    for _ in range(8):
        actions = twins.actions()
        obs, reward, terminated, truncated, info = twins.sync.step(actions)
        next_obs = obs.copy()
        for row in np.flatnonzero(info.get("_final_obs", [])):
            next_obs[row] = info["final_obs"][row]
        actions.flags.writeable = False
        got = twins.fast.advance(actions)
        assert_identical(got, (obs, next_obs, reward, terminated, truncated))
        assert not any(np.shares_memory(*pair) for pair in itertools.combinations(got, 2))
        for array in got:
            assert array.flags.c_contiguous
            array.fill(1)
        assert_identical(twins.fast.last_info(), info)


def test_unseeded_copies_differ():
    obs, _ = make_simulator("CartPole-v1", 3).reset()
    assert len(np.unique(obs, axis=0)) == 3


def test_draws_made_ahead_are_those_of_each_generator():
    draws = Draws(3, block=4)
    plain = [np.random.default_rng(seed) for seed in range(3)]
    for row in range(3):
        draws.seed(row, row)
    rng = np.random.default_rng(9)
    for _ in range(200):
        rows, row = np.flatnonzero(rng.random(3) < 0.6), int(rng.integers(3))
        assert draws.take(rows).tolist() == [plain[i].random() for i in rows]
        assert draws.take_one(row) == plain[row].random()
        if rng.random() < 0.2:
            assert draws.generator(row).integers(10) == plain[row].integers(10)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("FrozenLake-v1", {"desc": ["SFFF", "FFFH", "FHFH", "HFFG"]}),
        ("FrozenLake-v1", {"desc": ["FSFF", "FHFH", "FFFH", "HFFG"]}),
        ("FrozenLake-v1", {"is_slippery": False}),
        ("FrozenLake-v1", {"success_rate": 0.5}),
        ("FrozenLake-v1", {"reward_schedule": (1, -1, 0)}),
        ("CliffWalking-v1", {"is_slippery": True}),
        (TABULAR[-1], {"is_rainy": True}),
        ("CartPole-v1", {"sutton_barto_reward": True}),
        ("Pendulum-v1", {"g": 3.7}),
        ("MountainCar-v0", {"goal_velocity": 0.01}),
        ("MountainCarContinuous-v0", {"goal_velocity": 0.01}),
    ],
)
def test_the_state_of_a_task_with_other_arguments_is_refused(name, other):
    saved, loading = make_simulator(name, 2), make_simulator(name, 2, kwargs=other)
    if loading is None:
        pytest.skip("this Gymnasium lacks the argument")
    saved.reset(seed=0)
    loading.reset(seed=1)
    before = loading.state_dict()
    with pytest.raises(ValueError, match="saved from"):
        loading.load_state_dict(saved.state_dict())
    assert_identical(loading.state_dict(), before)


def test_the_same_task_loads_however_it_is_spelled_and_from_version_1_0_0():
    saved = make_simulator("FrozenLake-v1", 2)
    saved.reset(seed=0)
    state = saved.state_dict()
    for given in (state, {key: part for key, part in state.items() if key != "task"}):
        desc = ["SFFF", "FHFH", "FFFH", "HFFG"]
        loading = make_simulator("FrozenLake-v1", 2, kwargs={"desc": desc})
        loading.load_state_dict(given)
        assert_identical(loading.state_dict(), state)
