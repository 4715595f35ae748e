"""A naive GridWorld, written from the rules alone, and random settings to try it on."""

import numpy as np
from hypothesis import strategies as st


class NaiveGridWorld:
    """One agent, with no tables and no code in common with the library."""

    def __init__(self, settings):
        self.__dict__.update(settings)
        self.floors = np.random.default_rng(self.seed).integers(0, self.n_colors, (self.h, self.w))
        self.limit = self.max_steps or self.h * self.w

    def value(self, row, column):
        if not (0 <= row < self.h and 0 <= column < self.w):
            return self.n_colors
        if self.obstacle_mask[row][column]:
            return self.n_colors + 1
        if (row, column) == self.pos_goal:
            return self.n_colors + 2
        return int(self.floors[row, column])

    def can_start_at(self, cell):
        if isinstance(self.pos_agent, tuple):
            return cell == self.pos_agent
        return self.pos_agent[cell] > 0 and self.value(*cell) < self.n_colors

    def start(self, cell):
        self.position = self.seen = tuple(int(x) for x in cell)
        self.steps, self.done = 0, False

    def step(self, action):
        row, column = self.position
        ahead = [(row - 1, column), (row, column + 1), (row + 1, column), (row, column - 1)][action]
        if self.value(*ahead) in (self.n_colors, self.n_colors + 1):
            self.seen = ahead if self.see_obstacle else self.position
        else:
            self.position = self.seen = ahead
        self.steps += 1
        terminated = self.position == self.pos_goal
        truncated = self.steps == self.limit and not terminated
        self.done = terminated or truncated
        return self.goal_reward if terminated else self.step_reward, terminated, truncated

    def one_hot(self):
        return [float(value == self.value(*self.seen)) for value in range(self.n_colors + 3)]

    def digit(self):
        value = self.value(*self.seen)
        return value if value < self.n_colors else 7 + value - self.n_colors

    def index(self):
        return self.position[0] * self.w + self.position[1]

    def best_returns(self, gamma):
        """Backward induction over the whole horizon, from every floor cell."""
        cells = [cell for cell in np.ndindex(self.h, self.w) if self.value(*cell) < self.n_colors]
        outcomes = {cell: [] for cell in cells}
        for cell in cells:
            for action in range(4):
                self.start(cell)
                outcomes[cell].append((self.step(action)[0], self.position))
        best = {}
        for _ in range(self.limit):
            best = {
                cell: max(reward + gamma * best.get(to, 0.0) for reward, to in outcomes[cell])
                for cell in cells
            }
        return best


@st.composite
def worlds(draw):
    """Constructor arguments of a small world, whose goal may be out of reach."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    h = int(generator.integers(1, 6))
    w = int(generator.integers(2 if h == 1 else 1, 6))
    goal, start = (divmod(int(cell), w) for cell in generator.choice(h * w, 2, replace=False))
    mask = generator.random((h, w)) < draw(st.sampled_from([0.2, 0, 0.5]))
    mask[goal] = mask[start] = False
    weights = generator.integers(0, 3, (h, w))
    weights[start] = 1
    return {
        "h": h,
        "w": w,
        "obstacle_mask": mask,
        "n_colors": int(generator.integers(1, 8)),
        "pos_goal": goal,
        "pos_agent": start if draw(st.booleans()) else weights,
        "see_obstacle": draw(st.booleans()),
        "seed": int(generator.integers(1000)),
        "step_reward": float(generator.choice([0, -0.25, 0.5, -2])),
        "goal_reward": float(generator.choice([1, 10, -3])),
        "max_steps": draw(st.none() | st.integers(1, 12)),
    }
