"""Seeds, copies, refusals and Gymnasium's own checks."""

import copy
import pickle
import random
import subprocess
import sys
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from rl_mind.envs import (
    GridMap,
    GridWorldEnv,
    GridWorldMnistEnv,
    GridWorldTabularEnv,
    GymVectorGridWorldEnv,
    VectorGridWorldEnv,
)

pytestmark = pytest.mark.filterwarnings("error")

IDS = ["GridWorld-OneHot-v0", "GridWorld-MNIST-v0", "GridWorld-Tabular-v0"]
BATCH_IDS = ["GridWorld-OneHot-VectorNP-v0", "GridWorld-OneHot-VectorGym-v0"]
SINGLES = [GridWorldEnv, GridWorldMnistEnv, GridWorldTabularEnv]
MAKERS = {
    **{cls.__name__: cls for cls in [*SINGLES, VectorGridWorldEnv]},
    "GymVector": lambda **settings: GymVectorGridWorldEnv(2, settings),
    "make_vec": lambda **settings: gym.make_vec("GridWorld-MNIST-v0", 2, **settings),
}
every_class = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
ANYWHERE = np.ones((10, 10))


def floors(seed, n_colors=5):
    expected = np.random.default_rng(seed).integers(0, n_colors, (10, 10))
    expected[0, 0] = n_colors + 2
    return expected.tolist()


def inner(env):
    return env.grid_map.grid[1:-1, 1:-1].tolist()


@pytest.mark.parametrize("name", IDS)
def test_check_env(name, monkeypatch):
    monkeypatch.setitem(GridWorldEnv.metadata, "render_fps", 1000)
    env = gym.make(name, n_colors=3, pos_agent=ANYWHERE, render_mode="rgb_array")
    check_env(env.unwrapped)


@every_class
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_made_mid_episode_goes_on_alike(make, clone):
    env = make(n_colors=4, seed=3, pos_agent=ANYWHERE)
    env.reset(seed=5)
    env.step(2)
    twin = clone(env)
    played = [
        [*(one.step(action) for action in (1, 1, 2, 3)), one.reset(), one.step(1)]
        for one in (env, twin)
    ]
    np.testing.assert_equal(played[0], played[1])
    assert twin.grid_map is env.grid_map


def test_alone_in_a_new_process_with_no_torch_or_plotting(tmp_path):
    env = GridWorldMnistEnv(n_colors=3, seed=1, render_mode="rgb_array")
    env.reset(seed=0)
    data = pickle.dumps(env)
    assert len(data) < 10_000  # Neither the images nor the tables.
    script = (
        "import pickle, sys; env = pickle.load(sys.stdin.buffer); env.render(); "
        "print(env.step(1)[0].sum(), {'torch', 'matplotlib', 'pygame', 'PIL'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert done.stdout.decode().strip() == f"{env.step(1)[0].sum()!s} set()", done.stderr


def test_replaying_from_the_generator_state_restores_an_episode():
    env, twin = (gym.make(IDS[1], n_colors=4, pos_agent=ANYWHERE) for _ in range(2))
    env.reset(seed=0)
    env.step(1)
    twin.unwrapped.np_random.bit_generator.state = env.unwrapped.np_random.bit_generator.state
    np.testing.assert_equal(*([one.reset(), one.step(2), one.step(1)] for one in (env, twin)))


@pytest.mark.parametrize(
    ("settings", "expected"), [({"seed": 1, "map_seed": 2}, 1), ({"map_seed": 2}, 2), ({}, 3)]
)
def test_the_map_comes_from_the_first_seed_there_is_and_stays(settings, expected):
    env = GridWorldEnv(n_colors=5, **settings)
    for seed in (np.int64(3), 4, None):
        env.reset(seed=seed)
        assert inner(env) == floors(expected)


def test_with_no_seed_maps_differ_and_no_global_generator_moves():
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    envs = [GridWorldMnistEnv(n_colors=5), GridWorldEnv(n_colors=5), VectorGridWorldEnv(n_colors=5)]
    for env in envs:
        env.reset()
        env.step(1)
    assert len({env.grid_map for env in envs}) == 3
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)  # noqa: NPY002


def test_looking_at_an_unseeded_map_says_that_it_fixes_it():
    env = GridWorldEnv(n_colors=5)
    assert (env.h, env.feature_goal, env.start_pos, env.optimal_return()) == (10, 7, (1, 1), 1)
    with pytest.warns(UserWarning, match="fresh entropy"):
        seen = inner(env)
    env.reset(seed=0)
    assert inner(env) == seen


@pytest.mark.parametrize("name", IDS)
def test_ids_share_one_map_whatever_the_reset_seed(name):
    env = gym.make(name, n_colors=5)
    env.reset(seed=9)
    assert inner(env.unwrapped) == floors(0)


@pytest.mark.parametrize("name", BATCH_IDS)
def test_batch_ids(name):
    env = gym.make(name)
    obs, _ = env.reset(seed=0)
    assert obs.shape == (16, 4)
    assert env.observation_space.contains(env.step(env.action_space.sample())[0])
    with pytest.raises(ValueError, match="max_steps instead"):
        gym.make(name, max_episode_steps=50)


def test_gym_vector_seeds():
    settings = {"n_colors": 5, "seed": 1, "pos_agent": ANYWHERE}
    assert inner(GymVectorGridWorldEnv(3, settings)) == floors(1)
    assert len({env.grid_map for env in GymVectorGridWorldEnv(3, {"n_colors": 5}).envs}) == 1
    env, single = GymVectorGridWorldEnv(3, settings, base_seed=2), GridWorldEnv(**settings)
    for seed, per_env in [(np.int64(7), [7, 8, 9]), (np.array([4, 1, 4]), [4, 1, 4])]:
        env.reset(seed=seed)
        for one, own_seed in zip(env.envs, per_env, strict=True):
            single.reset(seed=own_seed)
            assert (one.agent_pos.tolist(), inner(one)) == (single.agent_pos.tolist(), floors(2))
    with pytest.raises(ValueError, match=r"each of the 3 environments; got \[1, 2\]"):
        env.reset(seed=[1, 2])
    assert settings["seed"] == 1


@every_class
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pos_agent": (10, 0)}, r"pos_agent=\(10, 0\) is outside the 10 × 10 grid"),
        ({"pos_agent": (-1, 0)}, "outside"),
        ({"pos_agent": (0, 0)}, "on the goal"),
        ({"pos_agent": (1.5, 2)}, "pair of integers"),
        ({"pos_agent": (1, 2, 3)}, "pair of integers"),
        ({"pos_agent": "middle"}, "must hold numbers"),
        ({"pos_agent": (2, 2), "start_pos": (3, 3)}, "only one"),
        ({"pos_goal": (0, 10)}, r"pos_goal=\(0, 10\) is outside"),
        ({"pos_goal": (np.nan, 1)}, "pair of integers"),
        ({"obstacle_mask": np.eye(10)}, r"pos_goal=\(0, 0\) is on an obstacle"),
        ({"obstacle_mask": np.eye(10), "pos_goal": (0, 1)}, r"\(1, 1\) is on an obstacle"),
        ({"obstacle_mask": np.full((10, 10), 0.5)}, "from 0 to 1, got 0.5"),
        ({"obstacle_mask": [[0, 0], [0]]}, "rows of equal length"),
        ({"h": 3, "w": 4, "obstacle_mask": np.zeros((4, 3))}, "transposed"),
        ({"h": 3, "w": 4, "pos_agent": np.ones((4, 3))}, "transposed"),
        ({"pos_agent": 0 * ANYWHERE}, "all zero"),
        ({"h": 1, "w": 2, "pos_agent": [[1, 0]]}, "all zero"),
        ({"pos_agent": np.nan * ANYWHERE}, "finite"),
        ({"pos_agent": np.inf * ANYWHERE}, "finite"),
        ({"pos_agent": -ANYWHERE}, ">= 0"),
        ({"n_colors": 0}, "n_colors"),
        ({"n_colors": 10**9}, "n_colors"),
        ({"h": 0}, "h must"),
        ({"w": 2.5}, "w must"),
        ({"h": 1, "w": 1}, "a start and a goal"),
        ({"h": 10**6, "w": 10**6}, "4,000,000"),
        ({"max_steps": 0}, "max_steps"),
        ({"seed": -1}, "seed"),
        ({"step_reward": np.nan}, "step_reward"),
        ({"goal_reward": "1"}, "goal_reward"),
        ({"see_obstacle": "False"}, "see_obstacle"),
        ({"grid_map": "S.G", "h": 4, "pos_agent": (0, 1)}, "already fixes h, pos_agent"),
        ({"grid_map": "S2G", "n_colors": 2}, "already fixes n_colors"),
        ({"grid_map": ["S.G"]}, "GridMap or a map's text"),
    ],
)
def test_impossible_settings(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


@every_class
def test_unknown_render_mode(make):
    warnings.filterwarnings("ignore", ".*render_mode")  # Gymnasium's own remark.
    with pytest.raises(ValueError, match=r"render_mode must be .* got 'ascii'"):
        make(render_mode="ascii")


@every_class
def test_unreachable_goal_warns_at_the_callers_line(make):
    with pytest.warns(UserWarning, match=r"unreachable from 1 of 2 start.*\(0, 3\)") as caught:
        make(grid_map="SG#S")
    assert caught[0].filename == __file__


@every_class
@pytest.mark.parametrize("action", [-1, 1.9, 4, np.nan, None, "1"])
def test_a_bad_action_raises_one_error_and_changes_nothing(make, action):
    env, twin = (make(n_colors=3, seed=0, max_steps=1) for _ in range(2))
    env.reset(seed=0)
    twin.reset(seed=0)
    is_batch = make not in SINGLES
    for given in [action, [1, action]] if is_batch and np.isreal(action or "") else [action]:
        with pytest.raises(ValueError) as caught:
            env.step(given)
        expected = f"action must be 0 (up), 1 (right), 2 (down) or 3 (left), got {action!r}"
        assert str(caught.value) == expected
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        env.step([1, 1, 1])
    np.testing.assert_equal(env.step(2), twin.step(2))


@pytest.mark.parametrize("action", [np.uint8(2), 2.0, np.array(2), np.array([2])])
def test_an_action_may_be_any_whole_number(action):
    env = GridWorldTabularEnv(20, 20, pos_agent=(10, 10))
    env.reset()
    assert env.step(action)[0] == 230


@every_class
def test_step_before_reset(make):
    with pytest.raises(ResetNeeded):
        make().step(0)


@pytest.mark.parametrize("cls", SINGLES)
@pytest.mark.parametrize("action", [0, 1])
def test_step_after_the_end(cls, action):
    env = cls(grid_map="SG", max_steps=1)
    env.reset()
    assert env.step(action)[2:4] == (action == 1, action == 0)
    with pytest.raises(ResetNeeded, match="after the end"):
        env.step(0)


def length_against_a_wall(env):
    env.reset(seed=0)
    return next(step for step in range(1, 100) if env.step(2)[3])


@pytest.mark.parametrize("name", IDS)
def test_max_episode_steps_replaces_the_default_limit(name):
    assert length_against_a_wall(gym.make(name, h=3, w=3)) == 9
    assert length_against_a_wall(gym.make(name, h=3, w=3, max_episode_steps=4)) == 4
    env = gym.make(name, h=3, w=3, max_episode_steps=50)
    assert length_against_a_wall(env) == length_against_a_wall(gym.make(env.spec)) == 50
    with pytest.warns(UserWarning, match="max_steps=7 ends episodes before max_episode_steps=50"):
        assert length_against_a_wall(gym.make(name, max_steps=7, max_episode_steps=50)) == 7


def test_nothing_handed_in_or_out_can_change_the_world():
    mask = np.zeros((3, 3), dtype=bool)
    env = GridWorldEnv(np.int64(3), np.int32(3), mask)
    mask[1, 2] = True
    env.reset()[0][:] = 5
    assert env.step(1)[0].tolist() == [1, 0, 0, 0]
    for array in (env.grid, env.obstacle_mask, env.agent_pos, env.rules.reward):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    for owner, name in [(env, "step_reward"), (env.grid_map, "h"), (env.rules, "reward")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, 1)


def test_numpy_vector_results_are_the_callers_own():
    env = VectorGridWorldEnv(grid_map="S.G")
    env.reset()
    *arrays, info = env.step(1)
    for array in (*arrays, *info.values(), env.done):
        array[...] = 1
    assert env.step([1, 0])[2].tolist() == env.done.tolist() == [True, False]
    with pytest.raises(ValueError, match="make_vec"):
        env.reset(options={"reset_mask": env.done})


def test_a_one_colour_map_is_coloured_on_request():
    env = gym.make(IDS[0], grid_map=GridMap(), n_colors=5, step_reward=-1).unwrapped
    assert (inner(env), env.optimal_return()) == (floors(0), 0)


def test_further_copies_do_not_pay_for_the_map():
    first = gym.make(IDS[1], h=200, w=200, n_colors=4)
    tracemalloc.start()
    others = [gym.make(IDS[1], h=200, w=200, n_colors=4) for _ in range(5)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / len(others) < first.unwrapped.grid.nbytes / 2
