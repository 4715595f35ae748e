"""Redraw the pictures of the environments page: `python docs/scripts/gridworld_pictures.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from rl_mind.envs import GridWorldEnv, GridWorldMnistEnv, GridWorldTabularEnv, VectorGridWorldEnv

IMAGES = Path(__file__).resolve().parents[1] / "images"
MAZE = """
    ...#...G
    .#.#.##.
    .#...#..
    .###.#.#
    S....#..
"""


def render_modes() -> None:
    """One frame of each kind."""
    settings = {"grid_map": MAZE, "n_colors": 4, "seed": 0, "render_mode": "rgb_array"}
    envs = {
        "GridWorldEnv, after bumping into an obstacle": GridWorldEnv(**settings),
        "VectorGridWorldEnv, 4 environments": VectorGridWorldEnv(n_envs=4, **settings),
        'GridWorldMnistEnv, digit_render_mode="text"': GridWorldMnistEnv(**settings),
        'digit_render_mode="mnist"': GridWorldMnistEnv(digit_render_mode="mnist", **settings),
    }
    figure, axes = plt.subplots(2, 2, figsize=(9.6, 7.2), layout="constrained")
    for ax, (title, env) in zip(axes.flat, envs.items(), strict=True):
        env.reset(seed=0)
        for actions in ([1, 0, 1, 0], [1, 0, 1, 3], [0, 0, 1, 0]):
            env.step(actions if isinstance(env, VectorGridWorldEnv) else actions[0])
        ax.imshow(env.render())
        ax.set_title(title)
        ax.set_axis_off()
    figure.savefig(IMAGES / "gridworld-frames.png", dpi=100)


def maps() -> None:
    """`render_map`, plain and with the optimal solution over it."""
    env = GridWorldEnv(grid_map=MAZE, n_colors=4, seed=0)
    env.reset()
    env.render_map().savefig(IMAGES / "gridworld-map.png", dpi=100)

    tabular = GridWorldTabularEnv(grid_map=MAZE)
    values, rules = tabular.optimal_values(gamma=0.9), tabular.rules
    policy = np.argmax(rules.reward + 0.9 * values.take(rules.next_cell), axis=1)
    path, ended = [tabular.reset()[0]], False
    while not ended:
        state, _, ended, _, _ = tabular.step(policy[path[-1]])
        path.append(state)
    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.4), layout="compressed")
    tabular.render_map(trajectory=path, title="trajectory=", ax=right)
    tabular.reset()
    tabular.render_map(values=values, policy=policy, title="values= and policy=", ax=left)
    figure.savefig(IMAGES / "gridworld-solution.png", dpi=100)


if __name__ == "__main__":
    render_modes()
    maps()
