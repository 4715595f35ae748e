import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import mazemdp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from rl_mind.mazemdp_env import MazeMDPEnv

NORTH, SOUTH, EAST, WEST = range(4)
# 0 2 3
# 1 # 4   State 4 is terminal.
SMALL = {"width": 3, "height": 2, "walls": [3], "terminal_states": [4], "start_states": [1]}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def small(render_mode=None, **changes):
    return MazeMDPEnv(render_mode, kwargs=SMALL | changes)


def changed_cells(a, b):
    """The (row, column) of the cells of SMALL that differ between two pictures."""
    # The grid is centred under the title, with square cells.
    top, left, side = 35, 150 - 1.5 * 80.5, 80.5
    rows, columns = (a != b).any(axis=2)[top:].nonzero()
    return {(int(r // side), int((c - left) // side)) for r, c in zip(rows, columns, strict=True)}


def test_the_id_gives_a_random_ten_by_ten_maze_of_200_steps():
    env = gym.make("MazeMDP-v0")
    maze = env.unwrapped
    assert env.spec.max_episode_steps == 200
    assert (maze.nb_states, maze.terminal_states, maze.gamma) == (80, [79], 0.9)
    assert (maze.P.shape, maze.r.shape) == ((80, 4, 80), (80, 4))
    assert (env.observation_space.n, env.action_space.n) == (80, 4)


def test_it_is_a_valid_gymnasium_environment():
    check_env(gym.make("MazeMDP-v0", kwargs=SMALL).unwrapped, skip_render_check=True)


def test_a_walk_pays_for_acting_in_the_terminal_state():
    env = small(hit=True)
    assert env.reset() == (1, {})
    steps = [env.step(a)[:4] for a in (EAST, NORTH, EAST, np.int64(EAST), SOUTH, NORTH)]
    assert steps == [
        (1, -0.5, False, False),
        (0, 0, False, False),
        (2, 0, False, False),
        (3, 0, False, False),
        (4, 0, False, False),
        (3, 1, True, False),
    ]
    assert (env.coord_x[4], env.coord_y[4]) == (1, 2)


@pytest.mark.parametrize(("width", "height", "ratio"), [(4, 3, 0.2), (5, 5, 0.3), (6, 9, 0.2)])
@pytest.mark.parametrize("seed", range(4))
def test_a_seed_gives_the_maze_that_mazemdp_draws(width, height, ratio, seed):
    expected, *_ = mazemdp.create_random_maze(width, height, False, ratio, None, seed)
    settings = {"width": width, "height": height, "ratio": ratio, "seed": np.int64(seed)}
    env = MazeMDPEnv(kwargs=settings)
    np.testing.assert_array_equal(env.P, expected.P)
    np.testing.assert_array_equal(env.r, expected.r)
    assert env.terminal_states == expected.terminal_states


def test_wall_penalties_do_not_change_the_maze():
    # A walled-in cell makes mazemdp's own search diverge when hits are penalised.
    for seed in range(10):
        settings = {"width": 5, "height": 5, "ratio": 0.4, "seed": seed}
        plain, hit = MazeMDPEnv(kwargs=settings), MazeMDPEnv(kwargs=settings | {"hit": True})
        np.testing.assert_array_equal(plain.P, hit.P)
        assert (plain.r.min(), hit.r.min()) == (0, -0.5)


def test_episodes_start_in_the_start_states_or_anywhere():
    env = small(start_states=[2, 3])
    env.reset(seed=0)
    assert {env.reset()[0] for _ in range(50)} == {2, 3}
    assert {env.reset(options={"uniform": True})[0] for _ in range(80)} == set(range(5))


def test_the_reset_seed_decides_everything_and_global_generators_stay_put():
    def play(seed):
        env = small(start_states=None)
        first = env.reset(seed=seed)[0]
        return first, [(env.reset()[0], env.step(0)[0], env.sample_transition()) for _ in range(9)]

    before = (random.getstate(), np.random.get_state()[1:3])  # noqa: NPY002
    assert play(1) == play(1) != play(2)
    np.testing.assert_equal((random.getstate(), np.random.get_state()[1:3]), before)  # noqa: NPY002


def test_samples_and_steps_follow_an_edited_model():
    env = small()
    env.P[1, NORTH] = [0.25, 0, 0, 0.75, 0]
    env.reset(seed=0)
    assert all(env.P[env.sample_transition()] > 0 for _ in range(200))
    ends = [(env.reset(), env.step(NORTH)[0])[1] for _ in range(1000)]
    assert set(ends) == {0, 3}
    assert ends.count(3) == pytest.approx(750, abs=50)


def test_the_info_does_not_expose_the_model():
    env = small()
    env.reset()
    env.step(NORTH)[4]["State transition probabilities"][:] = 0
    assert env.P[1, NORTH, 0] == 1


def test_timeout_truncates_each_episode():
    env = small()
    env.set_timeout(3)
    for _ in range(2):
        env.reset()
        assert [env.step(WEST)[3] for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"widht": 3}, "widht"),
        ({"width": 0}, "width"),
        ({"height": 2.5}, "height"),
        ({"ratio": 1}, "ratio"),
        ({"ratio": -0.1}, "ratio"),
        ({"width": 40, "height": 1, "ratio": 0.5}, "no connected"),
        ({"terminal_states": [3]}, "terminal_states needs walls"),
        (SMALL | {"walls": [6]}, "walls"),
        (SMALL | {"walls": [False, True]}, "walls"),
        (SMALL | {"walls": range(6)}, "free cell"),
        (SMALL | {"terminal_states": [5]}, "terminal_states"),
        (SMALL | {"start_states": [-1]}, "start_states"),
        (SMALL | {"start_states": 0}, "start_states"),
        (SMALL | {"start_states": []}, "start_states"),
    ],
)
def test_an_impossible_maze_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        MazeMDPEnv(kwargs=settings)


def test_bad_calls_are_refused_and_change_nothing():
    env = small("rgb_array")
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    before = env.render()
    for action in (-1, 4, 1.9, float("nan"), np.array([0, 1])):
        with pytest.raises(ValueError, match="action must be"):
            env.step(action)
    with pytest.raises(ValueError, match=r"policy must have shape \(5,\)"):
        env.draw_v_pi(np.ones(5), np.zeros(6))
    with pytest.raises(ValueError, match="agent_pos"):
        env.draw_v_pi_a(np.ones(5), np.zeros(5), 5)
    with pytest.raises(ValueError, match="render_mode"):
        small("ansi")
    np.testing.assert_array_equal(env.render(), before)


def test_each_thing_is_drawn_in_its_own_cell():
    env = small("rgb_array")
    bare = env.init_draw("t")
    assert (bare.shape, bare.dtype) == ((200, 300, 3), np.uint8)
    policy = np.zeros((5, 4))
    policy[2, SOUTH] = 1
    assert changed_cells(bare, env.draw_pi(policy, title="t")) == {(0, 1)}
    assert changed_cells(bare, env.draw_v_pi_a(None, None, 3, title="t")) == {(0, 2)}
    env.reset()
    assert changed_cells(bare, env.render()) == {(1, 0)}
    env.set_no_agent()
    np.testing.assert_array_equal(env.render(), bare)
    env.set_title("another")
    assert (env.render() != bare).any()


def test_action_values_are_drawn_as_their_maximum_and_greedy_policy():
    env = small("rgb_array")
    q = np.random.default_rng(0).normal(-3, 2, (5, 4))
    np.testing.assert_array_equal(env.draw_v(q), env.draw_v_pi(q.max(axis=1), q.argmax(axis=1)))


def test_a_recorder_captures_the_drawing():
    env, frames = small("rgb_array"), []
    recorder = SimpleNamespace(enabled=True, capture_frame=lambda: frames.append(env.render()))
    assert env.draw_v(np.arange(5), recorder=recorder) is None
    recorder.enabled = False
    np.testing.assert_array_equal(frames, [env.draw_v(np.arange(5), recorder=recorder)])


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("mode", [None, "human"])
def test_a_script_shows_drawings_in_a_figure(mode):
    import matplotlib.pyplot as plt

    assert small(mode).draw_v(np.arange(5)) is None
    shown = plt.gca().images[0].get_array()
    plt.close()
    np.testing.assert_array_equal(shown, small("rgb_array").draw_v(np.arange(5)))


def test_a_maze_is_quiet_tidy_and_needs_no_torch():
    code = (
        "import sys, gymnasium, rl_mind.mazemdp_env\n"
        "env = gymnasium.make('MazeMDP-v0', render_mode='rgb_array')\n"
        "env.reset(); env.render()\n"
        "print('torch' in sys.modules, 'CartPoleContinuous-v1' in gymnasium.registry)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == "False False\n"
    assert list(Path().iterdir()) == []


def test_a_missing_library_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "mazemdp.maze", None)
    with pytest.raises(ImportError, match="pip install mazemdp"):
        small()
