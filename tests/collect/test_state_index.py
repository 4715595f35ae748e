"""A Tuple of Discrete spaces has a row in a table for each observation."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from rl_mind.env import VecEnv, state_index


def test_blackjacks_states_are_numbered_as_numpy_would():
    env = VecEnv("Blackjack-v1", 2)
    assert env.n_states == 704
    every = torch.from_numpy(np.moveaxis(np.indices((32, 11, 2)), 0, -1))
    assert state_index(every, env.observation_space).flatten().tolist() == list(range(704))
    assert state_index(torch.tensor([3, 1]), spaces.Discrete(4)).tolist() == [3, 1]


def test_what_has_no_row_is_refused():
    pair = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    with pytest.raises(ValueError, match="must lie in"):
        state_index(torch.tensor([[0, 3]]), pair)
    with pytest.raises(ValueError, match=r"integers of shape \[..., 2\]"):
        state_index(torch.tensor([0, 1, 1]), pair)
    with pytest.raises(TypeError, match="has a state index"):
        state_index(torch.zeros(1, 2), spaces.Box(0, 1, (2,)))
