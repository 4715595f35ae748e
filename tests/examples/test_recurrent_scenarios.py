"""The scenarios, their scores, and what docs/recurrent.md says is within reach."""

import functools

import numpy as np
import pytest
import torch

from rl_mind.core import Action, RecurrentActor
from rl_mind.examples.scenarios import SCENARIOS, TaskConfig, make_env, path_scores
from rl_mind.experiment import TEST_EPISODES, UsageError

RIGHT, DOWN = 1, 2


class Script(RecurrentActor):
    """Plays fixed actions. Its state counts the steps."""

    def __init__(self, actions):
        super().__init__()
        self.actions = torch.tensor(actions)

    def initial_state(self, batch_size):
        return Action(torch.zeros(batch_size, dtype=torch.long))

    def forward(self, obs, state):
        return Action(self.actions[state.value % len(self.actions)]), Action(state.value + 1)


def world(scenario, seed=0):
    return make_env(TaskConfig(steps=1, scenario=scenario, seed=seed), 1, "train").gym_unwrapped[0]


def start_cells(scenario):
    distances = world(scenario).grid_map.distances
    return np.flatnonzero((SCENARIOS[scenario]["pos_agent"] > 0) & (distances > 0))


@pytest.mark.parametrize(
    ("scenario", "size", "colours", "obstacles", "shortest"),
    [
        ("s1", 5, 25, 0, 5.5),
        ("s2", 5, 5, 0, 5.5),
        ("s3", 10, 7, 10, 13),
        ("s4", 10, 4, 10, 13),
        ("memory", 7, 1, 0, 3.5),
    ],
)
def test_each_scenario_is_as_documented_for_any_seed(scenario, size, colours, obstacles, shortest):
    env = world(scenario)
    assert (env.h, env.w, env.n_colors, env.step_reward) == (size, size, colours, -0.01)
    assert (env.grid == env.feature_obstacle).sum() == obstacles
    assert env.grid_map.distances.take(start_cells(scenario)).mean() == shortest
    assert np.array_equal(env.grid, world(scenario, seed=1).grid)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_observations_allow_shortest_paths_in_all_but_memory(scenario):
    env = world(scenario)
    rules, distances = env.rules, env.grid_map.distances.ravel()

    def told_apart(cells, seen):
        return [frozenset(cells[seen == value].tolist()) for value in set(seen)]

    @functools.cache
    def solvable(possible):
        """Whether some action brings all these cells nearer the goal, and so on after it."""
        cells = np.array([cell for cell in possible if distances[cell] > 0], dtype=int)
        return any(
            (distances[after] < distances[cells]).all()
            and all(map(solvable, told_apart(after, seen)))
            for after, seen in zip(rules.next_cell[cells].T, rules.seen_value[cells].T, strict=True)
        )

    starts = start_cells(scenario)
    first_sights = told_apart(starts, env.grid[1:-1, 1:-1].take(starts))
    assert all(map(solvable, first_sights)) == (scenario != "memory")


def test_scores_use_each_episodes_start_and_count_failures_in_full():
    config = TaskConfig(steps=1, scenario="s2")
    env = make_env(config, TEST_EPISODES, "test")
    env.reset()
    rows, columns = np.array([copy.agent_pos - 1 for copy in env.gym_unwrapped]).T
    # Only episodes that start in the bottom two rows arrive, and the others last 25 steps.
    arrives = rows >= 3
    steps = np.where(arrives, 1 + 4 - columns, 25)
    assert path_scores(Script([DOWN] + [RIGHT] * 24), config) == {
        "success_rate": arrives.mean(),
        "path_ratio": pytest.approx(steps.mean() / (8 - rows - columns).mean(), abs=1e-4),
    }
    assert 0 < arrives.mean() < 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"scenario": "s1", "obs": "mnist"}, "s1 has 25 colours"),
        ({"env": "CartPole-v1", "scenario": "s4"}, "--env takes the place"),
        ({"env": "CartPole-v1", "obs": "mnist"}, "--env takes the place"),
    ],
)
def test_flags_that_do_not_go_together(flags, message):
    with pytest.raises(UsageError, match=message):
        TaskConfig(steps=1, **flags)
