"""What a perfect agent would achieve."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.envs._grid.map import GridRules
from rl_mind.envs._grid.rules import slip_outcomes


def optimal_values(rules: GridRules, max_steps: int, gamma: float) -> NDArray[np.float64]:
    """Return `(h, w)` best returns of an episode from each cell: 0 on the goal, NaN on obstacles.

    A return depends only on when the goal is reached, and is monotonic in that time. So the best
    plan arrives as soon as possible, as late as possible, or never.
    """

    def walking(steps: NDArray[np.int64]) -> NDArray[np.floating[Any]]:
        return rules.step_reward * (steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma))

    distances = rules.grid_map.distances
    in_time = (distances > 0) & (distances <= max_steps)
    arrival = distances
    if rules.step_reward + gamma * rules.goal_reward > rules.goal_reward:  # Delay pays.
        # Stepping to and fro wastes an even number of steps; only a bump wastes a single one.
        exact = ((max_steps - distances) % 2 == 0) | (_steps_with_a_bump(rules) <= max_steps)
        arrival = np.where(exact, max_steps, max_steps - 1)
    before = np.where(in_time, arrival - 1, 0)
    arriving = walking(before) + gamma**before * rules.goal_reward
    never = walking(np.array(max_steps))
    values = np.where(in_time & (arriving > never), arriving, never)
    values[rules.grid_map.obstacle_mask] = np.nan
    values[rules.grid_map.pos_goal] = 0.0
    return values


def slippery_values(
    rules: GridRules, max_steps: int, gamma: float, slip: float
) -> NDArray[np.float64]:
    """As `optimal_values`, where moves slip: worked back from the last step."""
    moves, chances = slip_outcomes(slip)
    values = np.zeros(len(rules.reward))
    for _ in range(max_steps):
        later, of_moves = values, rules.reward + gamma * values[rules.next_cell]
        values = (of_moves[:, moves] @ chances).max(axis=1)
        if np.allclose(values, later, rtol=1e-15, atol=0):
            break
    blocked = rules.grid_map.obstacle_mask
    return np.where(blocked, np.nan, values.reshape(blocked.shape))


def _steps_with_a_bump(rules: GridRules) -> NDArray[np.float64]:
    """Return `(h, w)` fewest steps to the goal of a walk that is blocked at least once."""
    distances = rules.grid_map.distances.reshape(-1)
    can_bump = (rules.next_cell == np.arange(len(distances))[:, None]).any(axis=1)
    steps = np.where(can_bump & (distances > 0), distances + 1, np.inf)
    while True:
        shorter = np.minimum(steps, 1 + steps[rules.next_cell.T].min(axis=0))
        if np.array_equal(shorter, steps):
            return steps.reshape(rules.grid_map.distances.shape)
        steps = shorter
