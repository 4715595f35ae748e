"""What agents written for a single GridWorld expect of the two batch classes."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from gymnasium import spaces

from rl_mind.envs import GymVectorGridWorldEnv, VectorGridWorldEnv

SETTINGS = {"grid_map": "S.#G\nS...", "n_colors": 3, "seed": 0}


def both():
    return VectorGridWorldEnv(n_envs=3, **SETTINGS), GymVectorGridWorldEnv(3, SETTINGS)


@pytest.mark.parametrize("place", [0, 1])
def test_the_action_space_has_n_and_is_still_the_batch_s(place):
    space = both()[place].action_space
    assert space.n == 4
    assert space == spaces.MultiDiscrete([4, 4, 4]) and space.sample().shape == (3,)


def test_both_draw_the_same_map_with_every_agent():
    def picture(env):
        figure = env.render_map(values=np.arange(8), title="Three copies")
        plt.close(figure)
        return figure.axes[0].images[0].get_array()

    envs = both()
    empty = [picture(env) for env in envs]
    for env in envs:
        env.reset(seed=0)
        for actions in ([2, 2, 2], [0, 1, 1], [0, 0, 1]):
            env.step(actions)
    assert np.array_equal(*empty) and np.array_equal(*map(picture, envs))
    assert not np.array_equal(picture(envs[1]), empty[1])
