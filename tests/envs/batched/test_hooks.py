"""A user's subclass of `BatchedEnv`."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from rl_mind.batched import BatchedEnv, Draws
from tests.envs.batched.twins import MODES, assert_identical

RIGHT = np.ones(3, np.int64)


class Walk(gym.Env):
    observation_space = gym.spaces.Box(0, 3, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.random()
        return np.float32([self.x]), {"start": self.x}

    def step(self, action):
        self.x += 0.25 * int(action)
        return np.float32([self.x]), -1.0, self.x >= 2, False, {"pushed": float(action)}


class BatchedWalk(BatchedEnv):
    def __init__(self, mode=AutoresetMode.NEXT_STEP, label="a"):
        super().__init__(Walk(), 3, mode)
        self.x, self.pushed, self.label = np.zeros(3), np.zeros(3), label

    def reset_copies(self, rows, options):
        self.x[rows] = self.random_draws.take(rows)
        return self.x[rows, None]

    def step_copies(self, actions, waiting):
        self.pushed = actions.astype(np.float64)
        self.x += 0.25 * actions
        return self.x[:, None].astype(np.float32), np.full(3, -1.0), self.x >= 2

    def get_state_arrays(self):
        return {"x": self.x, "pushed": self.pushed}

    def set_state_arrays(self, state):
        self.x, self.pushed = state["x"], state["pushed"]

    def copy_state_to(self, row, env):
        env.x = self.x[row]

    def check_reset_options(self, options):
        raise ValueError("no options")

    def info_after_reset(self):
        return {"start": self.x}

    def info_after_step(self):
        return {"pushed": self.pushed}

    def checkpoint_settings(self):
        return super().checkpoint_settings() | {"label": self.label}


@pytest.mark.parametrize("mode", MODES)
def test_a_subclass_equals_sync_when_saved_pickled_and_handed_over(mode):
    fast, sync = BatchedWalk(mode), SyncVectorEnv([Walk] * 3, autoreset_mode=mode)
    assert_identical(fast.reset(seed=0), sync.reset(seed=0))
    for _ in range(20):
        assert_identical(fast.step(RIGHT), sync.step(RIGHT))
        state, fast = fast.state_dict(), BatchedWalk(mode)
        fast.load_state_dict(state)
        fast = pickle.loads(pickle.dumps(fast))
    real = [Walk() for _ in range(3)]
    fast.hand_over(real)
    assert [env.x for env in real] == [env.x for env in sync.envs]


def test_a_subclass_refuses_options_and_the_state_of_other_settings():
    with pytest.raises(ValueError, match="no options"):
        BatchedWalk().reset(options={"low": 0})
    with pytest.raises(ValueError, match="'label': 'b'"):
        BatchedWalk().load_state_dict(BatchedWalk(label="b").state_dict())


def test_draws_that_a_subclass_assigns_are_seeded_and_used():
    simulator = BatchedWalk()
    simulator.random_draws = Draws(3, lambda generator, n: generator.random(n) / 2)
    assert_identical(simulator.reset(seed=0)[0], BatchedWalk().reset(seed=0)[0] / 2)


def test_a_subclass_with_the_hooks_of_version_1_0_0_is_told_their_names():
    class Old(BatchedEnv):
        def _start(self, rows, options): ...

        def _move(self, actions, waiting): ...

    with pytest.raises(TypeError, match=r"reset_copies.*step_copies"):
        Old(Walk(), 3)
