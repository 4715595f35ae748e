"""Every class agrees, step for step, with the naive reference."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_mind.envs import (
    GridWorldEnv,
    GridWorldMnistEnv,
    GridWorldTabularEnv,
    GymVectorGridWorldEnv,
    VectorGridWorldEnv,
    load_mnist,
)
from tests.envs.reference import NaiveGridWorld, worlds

pytestmark = pytest.mark.filterwarnings("ignore:the goal .* is unreachable")
seeds = st.integers(0, 2**31)


@cache
def digit_of_crop():
    images, labels = load_mnist()
    crops = images[:, 7:21, 7:21].astype(np.float32) / 255
    return {crop.tobytes(): label for crop, label in zip(crops, labels, strict=True)}


def start(naive, walled_position):
    cell = tuple((walled_position - 1).tolist())
    assert naive.can_start_at(cell)
    naive.start(cell)


def assert_positions(naive, agent_pos, see_pos):
    assert tuple(agent_pos - 1) == naive.position
    assert tuple(see_pos - 1) == naive.seen


SEES = {
    GridWorldEnv: lambda obs, naive: obs.tolist() == naive.one_hot(),
    GridWorldMnistEnv: lambda obs, naive: digit_of_crop()[obs.tobytes()] == naive.digit(),
    GridWorldTabularEnv: lambda obs, naive: obs == naive.index(),
}


@pytest.mark.parametrize("cls", SEES)
@given(worlds(), seeds)
def test_single(cls, world, seed):
    env, naive = cls(**world), NaiveGridWorld(world)
    rows, columns = range(-1, naive.h + 1), range(-1, naive.w + 1)
    assert env.grid.tolist() == [[naive.value(row, column) for column in columns] for row in rows]
    obs, info = env.reset(seed=seed)
    start(naive, env.agent_pos)
    for action in np.random.default_rng(seed).integers(0, 4, 60):
        assert SEES[cls](obs, naive)
        assert env.observation_space.contains(obs)
        assert info == {}
        assert_positions(naive, env.agent_pos, env.see_pos)
        if naive.done:
            obs, info = env.reset()
            start(naive, env.agent_pos)
        else:
            obs, *outcome, info = env.step(action)
            assert tuple(outcome) == naive.step(action)
            assert [type(x) for x in outcome] == [float, bool, bool]


@given(worlds(), seeds)
def test_numpy_vector(world, seed):
    env, naives = VectorGridWorldEnv(n_envs=3, **world), [NaiveGridWorld(world) for _ in range(3)]
    generator = np.random.default_rng(seed)
    for episode in range(2):
        obs, _ = env.reset(seed=seed + episode)
        for naive, position in zip(naives, env.agent_pos, strict=True):
            start(naive, position)
        assert obs.tolist() == [naive.one_hot() for naive in naives]
        for actions in generator.integers(0, 4, (naives[0].limit + 2, 3)):
            obs, reward, terminated, truncated, info = env.step(actions)
            for i, naive in enumerate(naives):
                expected = (0, False, False) if naive.done else naive.step(actions[i])
                assert (reward[i], terminated[i], truncated[i]) == expected
                assert (obs[i].tolist(), env.done[i]) == (naive.one_hot(), naive.done)
                assert_positions(naive, env.agent_pos[i], env.see_pos[i])
            outcome = {"reward": reward, "terminated": terminated, "truncated": truncated}
            np.testing.assert_equal(info, {f"{k}_per_env": v for k, v in outcome.items()})
            assert [x.dtype for x in (obs, *outcome.values())] == ["f4", "f4", bool, bool]


@given(worlds(), seeds)
def test_gym_vector(world, seed):
    env, naives = GymVectorGridWorldEnv(2, world), [NaiveGridWorld(world) for _ in range(2)]
    env.reset(seed=seed)
    for naive, copy in zip(naives, env.envs, strict=True):
        start(naive, copy.agent_pos)
    for actions in np.random.default_rng(seed).integers(0, 4, (40, 2)):
        obs, reward, terminated, truncated, _ = env.step(actions)
        for i, naive in enumerate(naives):
            expected = (0, False, False)
            if naive.done:
                start(naive, env.envs[i].agent_pos)
            else:
                expected = naive.step(actions[i])
            assert (reward[i], terminated[i], truncated[i]) == expected
            assert obs[i].tolist() == naive.one_hot()


@given(worlds())
def test_tabular_model(world):
    env, naive = GridWorldTabularEnv(**world), NaiveGridWorld(world)
    assert env.initial_state_distrib.sum() == pytest.approx(1)
    for state, cell in enumerate(np.ndindex(naive.h, naive.w)):
        assert (env.initial_state_distrib[state] > 0) == naive.can_start_at(cell)
        for action in range(4):
            expected = (1.0, state, 0.0, True)
            if naive.value(*cell) < naive.n_colors:
                naive.start(cell)
                reward, terminated, _ = naive.step(action)
                expected = (1.0, naive.index(), reward, terminated)
            assert env.P[state][action] == [expected]


@settings(max_examples=150)
@given(worlds(), st.sampled_from([1.0, 0.9, 0.5, 0.0]))
def test_optimal_values_match_backward_induction(world, gamma):
    env, best = GridWorldEnv(**world), NaiveGridWorld(world).best_returns(gamma)
    expected = np.where(world["obstacle_mask"], np.nan, 0.0)
    for cell, value in best.items():
        expected[cell] = value
    np.testing.assert_allclose(env.optimal_values(gamma), expected, atol=1e-9)
    chances = env.grid_map.start_probabilities
    mean = sum(chances[cell] * value for cell, value in best.items())
    assert env.optimal_return(gamma) == pytest.approx(mean)


@pytest.mark.parametrize(("max_steps", "steps_taken"), [(4, 3), (5, 5), (6, 6)])
def test_wasting_an_odd_number_of_steps_needs_a_wall_nearby(max_steps, steps_taken):
    env = GridWorldEnv(
        7, 7, pos_goal=(3, 3), pos_agent=(3, 2), step_reward=1, goal_reward=9, max_steps=max_steps
    )
    assert env.optimal_return() == steps_taken - 1 + 9


@given(worlds())
def test_distances_are_the_steps_of_the_best_walk(world):
    world = {**world, "step_reward": -1.0, "goal_reward": -1.0, "max_steps": 26}
    expected = np.full((world["h"], world["w"]), -1)
    expected[world["pos_goal"]] = 0
    for cell, value in NaiveGridWorld(world).best_returns(1.0).items():
        expected[cell] = -value if value > -26 else -1
    np.testing.assert_array_equal(GridWorldEnv(**world).grid_map.distances, expected)


def test_starts_follow_their_weights():
    weights = [[5, 1, 0], [3, 7, 4]]  # The 5 is on the goal and the 7 on an obstacle.
    arguments = {"h": 2, "w": 3, "obstacle_mask": [[0, 0, 0], [0, 1, 0]], "start_pos": weights}
    expected = np.array([0, 1, 0, 3, 0, 4]) / 8
    single = gym.make("GridWorld-Tabular-v0", **arguments).unwrapped
    single.reset(seed=0)
    vector = VectorGridWorldEnv(n_envs=4000, **arguments)
    vector.reset(seed=0)
    np.testing.assert_allclose(single.start_pos, expected.reshape(2, 3))
    for states in ([single.reset()[0] for _ in range(4000)], (vector.agent_pos - 1) @ [3, 1]):
        np.testing.assert_allclose(np.bincount(states) / 4000, expected, atol=0.03)
