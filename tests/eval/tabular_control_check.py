# ruff: noqa: F821
"""The last cell that `test_tutorials.py` gives `tabular_control.ipynb`, whose names it uses."""

import gymnasium as gym
import numpy as np

from rl_mind.envs import tabular_model


def assert_near(runs, expected, reference_runs=np.inf):
    """Within three standard errors, counting that of a reference that is itself a mean of runs."""
    error = runs.std() * np.sqrt(1 / len(runs) + 1 / reference_runs)
    assert abs(runs.mean() - expected) < 3 * error, (runs.mean(), expected, error)


def exact_length(env, epsilon):
    """The expected length of an episode, with the ε-greedy form of an optimal policy."""
    model = tabular_model(env)
    states, values = np.arange(model.n_states), np.zeros(model.n_states)
    for _ in range(200):
        q = (model.probability * (model.reward + 0.95 * values[model.next_state])).sum(-1)
        values = q.max(-1)
    policy = epsilon / 4 + (1 - epsilon) * np.eye(4)[q.argmax(-1)]
    chance = policy[..., None] * model.probability * ~model.terminal[:, None, None]
    moves = np.zeros((len(states), len(states)))
    np.add.at(moves, (states[:, None, None], model.next_state), chance)
    visits = np.linalg.solve(np.eye(len(states)) - moves.T, model.start)
    return visits @ ~model.terminal


# Figure 2.2 and Example 6.6, against values that were computed apart from this library.
for epsilon, share, mean in ((0, 35, 1.02), (0.01, 63, 1.32), (0.1, 81, 1.40)):
    assert_near(optimal[f"ε = {epsilon}"][:, -50:].mean(1), share, 2000)
    assert_near(rewards[f"ε = {epsilon}"][:, -50:].mean(1), mean, 2000)
for name, mean, steps in (("SARSA", -26.5, 17), ("Q-learning", -49.3, 13)):
    assert_near(returns[name][:, 400:].mean(1), mean, 100)
    assert len(paths[name]) - 1 == steps

# Figure 8.2 begins with a random walk, and ends near the best that ε = 0.1 allows.
maze = gym.make("GridWorld-Tabular-v0", **MAZE)
assert_near(np.concatenate([each[:, 0] for each in lengths.values()]), exact_length(maze, 1))
shortest, best = exact_length(maze, 0), exact_length(maze, 0.1)
for planning, (early, late) in {0: (15, 30), 5: (4, 7), 50: (3, 3)}.items():
    curve = lengths[planning].mean(0)
    assert lengths[planning].min() == round(shortest) == 14
    assert early <= (curve < 2 * best).argmax() + 1 <= late  # The book says 25, 5 and 3 episodes.
    assert best - 0.5 < curve[-10:].mean() < best * 18 / 14  # Some runs keep a way of 16 or 18.
