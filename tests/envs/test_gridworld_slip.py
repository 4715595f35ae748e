"""A slippery GridWorld: all its forms follow one model."""

import gymnasium as gym
import numpy as np
import pytest

from rl_mind.batched import BatchedEnv
from rl_mind.envs import GridWorldTabularEnv, VectorGridWorldEnv, tabular_model
from tests.envs.batched.twins import MODES, make_sync
from tests.envs.test_gridworld_batched import IDS, assert_same
from tests.envs.test_tabular_model import solve

WORLD = {"grid_map": "G.#\n.S.\n..S", "step_reward": -0.1, "slip": 0.4}


@pytest.mark.parametrize("action", range(4))
def test_moves_slip_as_the_model_says(action):
    world = {"h": 3, "w": 3, "slip": 0.4}
    expected = np.zeros(9)
    expected[np.roll([1, 5, 7, 3], -action)] = 0.6, 0.2, 0, 0.2
    single, many = GridWorldTabularEnv(**world), VectorGridWorldEnv(n_envs=2000, **world)
    model = tabular_model(single)
    assert np.bincount(model.next_state[4, action], model.probability[4, action], 9) == (
        pytest.approx(expected)
    )
    assert {to: p for p, to, *_ in single.P[4][action]} == {
        to: p for to, p in enumerate(expected) if p
    }
    single.reset(seed=0)
    alone = [(single.reset(), single.step(action)[0])[1] for _ in range(2000)]
    many.reset(seed=0)
    many.step(action)
    for cells in (alone, (many.agent_pos - 1) @ (3, 1)):
        np.testing.assert_allclose(np.bincount(cells, minlength=9) / 2000, expected, atol=0.04)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", IDS)
def test_the_batch_equals_single_environments(name, mode):
    fast = gym.make_vec(name, 3, autoreset_mode=mode, **WORLD)
    slow = make_sync(name, 3, mode, **WORLD)
    assert isinstance(fast, BatchedEnv)
    assert_same(fast.reset(seed=0), slow.reset(seed=0))
    for actions in np.random.default_rng(0).integers(4, size=(60, 3)):
        assert_same(fast.step(actions), slow.step(actions))
    with pytest.raises(ValueError, match="made like this one"):
        other = gym.make_vec(name, 3, autoreset_mode=mode, **WORLD | {"slip": 0})
        other.load_state_dict(fast.state_dict())


@pytest.mark.parametrize(("max_steps", "gamma"), [(3, 1.0), (500, 0.9)])
def test_the_ground_truth_is_the_models(max_steps, gamma):
    env = GridWorldTabularEnv(**WORLD, max_steps=max_steps)
    model = tabular_model(env)
    values, _ = solve(model, max_steps, gamma)
    assert env.optimal_return(gamma) == pytest.approx(model.start @ values)
    values[2] = np.nan
    np.testing.assert_allclose(env.optimal_values(gamma).ravel(), values)


def test_without_slip_a_step_draws_nothing():
    env = GridWorldTabularEnv()
    env.reset(seed=0)
    env.step(1)
    assert env.np_random.random() == np.random.default_rng(0).random()
    with pytest.raises(ValueError, match="slip must be from 0 to 1"):
        GridWorldTabularEnv(slip=1.5)
