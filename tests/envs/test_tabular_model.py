"""`tabular_model` against known values and against the environments themselves; `draw_grid`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib.figure import Figure

from rl_mind.batched import BatchedEnv, make_simulator
from rl_mind.envs import RandomWalkEnv, draw_grid, tabular_model
from rl_mind.mazemdp_env import MazeMDPEnv
from tests.envs.batched.twins import MODES, TAXI, Twins

SIZES = (32, 11, 2)


def solve(model, sweeps, gamma=1.0, policy=None):
    """The textbook's backup, with no special case for the end of an episode."""
    values = np.zeros(model.n_states)
    for _ in range(sweeps):
        q = (model.probability * (model.reward + gamma * values[model.next_state])).sum(-1)
        values = q.max(-1) if policy is None else q[np.arange(len(q)), policy[model.observed]]
    return values, q


def maze():
    return MazeMDPEnv(kwargs={"width": 3, "height": 2, "walls": [2], "terminal_states": [3]})


@pytest.mark.parametrize(
    ("name", "states", "terminal", "sweeps", "best"),
    [
        ("FrozenLake-v1", 16, 5, 100, 0.744),
        ("FrozenLake8x8-v1", 64, 11, 200, 0.913),
        ("CliffWalking-v1", 48, 1, 100, -13),
        (TAXI, 500, 4, 200, 7.93),
        ("RandomWalk-v0", 7, 2, 200, 0.5),
        ("GridWorld-OneHot-v0", 100, 1, 100, 1),
        ("Blackjack-v1", 714, 424, 21, -0.043),
    ],
)
def test_the_plain_backup_gives_the_known_optimum(name, states, terminal, sweeps, best):
    model = tabular_model(name)
    assert (model.n_states, model.terminal.sum()) == (states, terminal)
    np.testing.assert_allclose(model.probability.sum(-1), 1)
    ends = model.terminal.nonzero()[0]
    assert (model.next_state[ends] == ends[:, None, None]).all() and not model.reward[ends].any()
    assert model.terminated[ends].all()
    assert model.start @ solve(model, sweeps)[0] == pytest.approx(best, abs=5e-4)


def test_a_maze_pays_once_for_its_goal():
    values, _ = solve(tabular_model(maze()), 200, gamma=0.9)
    np.testing.assert_allclose(values, [0.9**4, 0.9**3, 0.9**2, 1, 0.9, 0])


def test_memory_grows_with_the_transitions():
    model = tabular_model(gym.make("GridWorld-Tabular-v0", h=200, w=200, slip=0.1))
    assert sum(array.nbytes for array in vars(model).values()) < 30 * (200 * 200 * 4 * 3)


def test_an_episode_may_end_in_a_state_where_others_go_on():
    env = RandomWalkEnv(1)
    env.P[1][0] = [(0.5, 1, 1.0, False), (0.5, 1, 1.0, True)]
    values, _ = solve(tabular_model(env), 60)
    np.testing.assert_allclose(values, [0, 2, 0, 0])


def test_what_has_no_true_model_is_refused():
    doubled = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda reward: 2 * reward)
    leaking = RandomWalkEnv()
    leaking.P[2][0].pop()
    for env, message in [
        ("CartPole-v1", "has no tabular model"),
        (doubled, "TransformReward may change the rules"),
        (gym.make(TAXI, fickle_passenger=True), "fickle"),
        (leaking, r"P\[2\]\[0\] must hold probabilities that sum to 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            tabular_model(env)
    with pytest.raises(TypeError, match="one Gymnasium environment"):
        tabular_model(gym.make_vec("RandomWalk-v0", 2))


def test_blackjacks_best_policy_is_that_of_figure_5_2():
    _, q = solve(tabular_model("Blackjack-v1"), 21)
    hits = q[:704].argmax(-1).reshape(SIZES)
    sticks_from = 12 + hits[12:22, 1:].sum(0).T
    assert sticks_from[0].tolist() == [17, 13, 13, 12, 12, 12, 17, 17, 17, 17]
    assert sticks_from[1].tolist() == [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]


@pytest.mark.parametrize(("natural", "sab"), [(False, False), (True, False), (True, True)])
def test_blackjacks_model_predicts_the_games(natural, sab):
    rules = {"natural": natural, "sab": sab}
    model = tabular_model(gym.make("Blackjack-v1", **rules))
    policy = (np.indices(SIZES)[0] < 19).ravel().astype(int)
    values, _ = solve(model, 21, policy=policy)
    casino = make_simulator("Blackjack-v1", 1000, kwargs=rules)
    casino.reset(seed=0)
    starts, results = np.zeros((100, 1000), int), np.zeros((100, 1000))
    for start, result in zip(starts, results, strict=True):
        start[:] = states = np.ravel_multi_index(casino.reset()[0], SIZES)
        playing = np.ones(1000, bool)
        while playing.any():
            obs, reward, terminated, *_ = casino.step(policy[states])
            result += reward * playing
            states, playing = np.ravel_multi_index(obs, SIZES), playing & ~terminated

    dealt = model.start > 0
    counts = np.bincount(starts.ravel(), minlength=704)[model.observed[dealt]]
    totals = np.bincount(starts.ravel(), results.ravel(), 704)[model.observed[dealt]]
    expected = starts.size * model.start[dealt]
    assert counts.sum() == starts.size
    assert (abs(counts - expected) < 4.5 * np.sqrt(expected)).all()
    assert (abs(totals / counts - values[dealt]) < 4.5 / np.sqrt(counts)).all()
    # The naturals, where the options differ by 0.07 or more, have little spread.
    predicted = np.average(values[-10:], weights=counts[-10:])
    assert totals[-10:].sum() / counts[-10:].sum() == pytest.approx(predicted, abs=0.02)


def test_the_random_walk_has_the_values_of_examples_6_2_and_7_1():
    check_env(gym.make("RandomWalk-v0").unwrapped)
    np.testing.assert_allclose(solve(tabular_model(RandomWalkEnv()), 300)[0][:-1], np.arange(6) / 6)
    values, _ = solve(tabular_model(RandomWalkEnv(19, left_reward=-1)), 2000)
    np.testing.assert_allclose(values[1:-1], np.arange(-9, 10) / 10, atol=1e-6)
    with pytest.raises(ValueError, match="length must be an integer"):
        RandomWalkEnv(0)
    with pytest.raises(ValueError, match="only action is 0"):
        (env := RandomWalkEnv()).reset()
        env.step(1)


@pytest.mark.parametrize("mode", MODES)
def test_many_random_walks_equal_single_ones(mode):
    twins = Twins("RandomWalk-v0", 4, mode, length=3, left_reward=-1)
    twins.fast = gym.make_vec("RandomWalk-v0", 4, autoreset_mode=mode, length=3, left_reward=-1)
    assert isinstance(twins.fast, BatchedEnv)
    twins.reset(seed=0)
    twins.run(100)
    assert twins.terminations > 50


@pytest.mark.parametrize(
    ("env", "width", "cells"),
    [
        (gym.make("FrozenLake-v1", is_slippery=False), 4, range(16)),
        (gym.make("CliffWalking-v1"), 12, range(48)),
        (gym.make("GridWorld-Tabular-v0", h=2, w=3), 3, range(6)),
        (maze(), 3, [0, 3, 4, 2, 5]),
    ],
    ids=["lake", "cliff", "grid", "maze"],
)
def test_each_value_is_on_its_cell_and_each_arrow_points_where_it_leads(env, width, cells):
    model = tabular_model(env)
    values, q = solve(model, 50, gamma=0.9)
    ax = Figure().subplots()
    assert draw_grid(env, values=q, policy=q.argmax(-1), ax=ax) is ax.figure
    (arrows,) = ax.collections
    assert len(ax.texts) == arrows.N > 3
    for text, right, down in zip(ax.texts, arrows.U, arrows.V, strict=True):
        column, row = np.round(text.get_position()).astype(int)
        state = cells.index(row * width + column)
        assert float(text.get_text()) == pytest.approx(values[state], abs=0.006)
        ahead = (row + np.sign(down)) * width + column + np.sign(right)
        assert cells[model.next_state[state, q[state].argmax(), 0]] == ahead


def test_any_other_grid_is_drawn_from_its_shape():
    ax = Figure().subplots()
    draw_grid((2, 3), values=np.arange(6), ax=ax)
    assert [text.get_text() for text in ax.texts] == [*"012345"]
    with pytest.raises(ValueError, match=r"layout of TaxiEnv is unknown.*\(h, w\)"):
        draw_grid(TAXI)
    with pytest.raises(ValueError, match=r"values must have shape \(4, 4\)"):
        draw_grid("FrozenLake-v1", values=np.zeros(15))
