"""Subclasses of `BatchedEnv`, with the public hook names and with those of version 1.0.0."""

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


class Base(BatchedEnv):
    def __init__(self, mode=AutoresetMode.NEXT_STEP, label="a"):
        super().__init__(Walk(), 3, mode)
        self.x, self.pushed, self.label = np.zeros(3), np.zeros(3), label

    def push(self, actions):
        self.pushed = actions.astype(np.float64)
        self.x += 0.25 * actions
        return self.x[:, None].astype(np.float32), np.full(3, -1.0), self.x >= 2


class New(Base):
    def reset_copies(self, rows, options):
        self.x[rows] = self.random_draws.take(rows)
        return self.x[rows, None]

    def step_copies(self, actions, waiting):
        return self.push(actions)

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


class OldRules:
    """Not a `BatchedEnv`, and calls the inherited hooks and its own by their old names."""

    def _start(self, rows, options):
        self.x[rows] = self._draws.take(rows)
        return self.x[rows, None]

    def _move(self, actions, waiting):
        return self.push(actions)

    def _get_state(self):
        return {"x": self.x, "pushed": self.pushed}

    def _set_state(self, state):
        self.x, self.pushed = state["x"], state["pushed"]

    def _give(self, row, env):
        super()._give(row, env)
        env.x = self._get_state()["x"][row]

    def _check_options(self, options):
        super()._check_options(options)
        raise ValueError("no options")

    def _start_info(self):
        return super()._start_info() | {"start": self.x}

    def _move_info(self):
        return super()._move_info() | {"pushed": self.pushed}

    def _settings(self):
        return super()._settings() | {"label": self.label}


class Old(OldRules, Base):
    pass


class OldOverNew(New):
    def _move(self, actions, waiting):
        obs, reward, terminated = super()._move(actions, waiting)
        return obs, reward * 2, terminated


class NewOverOld(Old):
    def step_copies(self, actions, waiting):
        obs, reward, terminated = super().step_copies(actions, waiting)
        return obs, reward * 2, terminated


class OldOverOld(Old):
    def _move(self, actions, waiting):
        obs, reward, terminated = super()._move(actions, waiting)
        return obs, reward * 2, terminated


class OldWithOwnNames(Old):
    """Uses for its own ends the names that a subclass was most likely to have."""

    def __init__(self, *args, **kwargs):
        self.draws = self.settings = self.reset_info = self.step_info = "mine"
        super().__init__(*args, **kwargs)

    def get_state(self):
        return self.state_dict()

    def set_state(self, state):
        self.load_state_dict(state)


def reward_of(simulator):
    simulator.reset(seed=0)
    return simulator.step(RIGHT)[1].tolist()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", [New, Old, OldWithOwnNames])
def test_a_subclass_equals_sync_when_saved_pickled_and_handed_over(kind, mode):
    fast, sync = kind(mode), SyncVectorEnv([Walk] * 3, autoreset_mode=mode)
    assert_identical(fast.reset(seed=0), sync.reset(seed=0))
    for _ in range(20):
        assert_identical(fast.step(RIGHT), sync.step(RIGHT))
        state, fast = fast.state_dict(), kind(mode)
        fast.load_state_dict(state)
        fast = pickle.loads(pickle.dumps(fast))
    real = [Walk() for _ in range(3)]
    fast.hand_over(real)
    assert [env.x for env in real] == [env.x for env in sync.envs]


@pytest.mark.parametrize("kind", [New, Old])
def test_a_subclass_refuses_options_and_the_state_of_other_settings(kind):
    with pytest.raises(ValueError, match="no options"):
        kind().reset(options={"low": 0})
    with pytest.raises(ValueError, match="'label': 'b'"):
        kind().load_state_dict(kind(label="b").state_dict())


@pytest.mark.parametrize("kind", [OldOverNew, NewOverOld, OldOverOld])
def test_an_override_and_its_parent_each_run_once_whatever_their_names(kind):
    assert reward_of(kind()) == [-2, -2, -2]


def test_an_old_hook_may_be_replaced_on_an_instance_or_a_class(monkeypatch):
    def paying(amount):
        return lambda *_: (np.zeros((3, 1), np.float32), np.full(3, amount), np.zeros(3, bool))

    simulator = Old()
    simulator._move = paying(5.0)
    assert reward_of(simulator) == [5, 5, 5]
    monkeypatch.setattr(OldRules, "_move", paying(7.0))
    assert reward_of(Old()) == [7, 7, 7]


def test_draws_assigned_under_the_old_name_are_seeded_and_used():
    simulator = Old()
    simulator._draws = Draws(3, lambda generator, n: np.full(n, 0.5))
    assert simulator.reset(seed=0)[0].tolist() == [[0.5]] * 3


def test_a_subclass_keeps_an_attribute_of_its_own_called_draws():
    assert OldWithOwnNames().draws == "mine"


def test_a_subclass_with_the_public_names_may_use_the_old_ones_for_its_helpers():
    class WithHelper(New):
        def step_copies(self, actions, waiting):
            return self._move(actions)

        def _move(self, actions):
            return self.push(actions)

    simulator = WithHelper()
    simulator._start = simulator._settings = "mine"
    assert reward_of(simulator) == [-1, -1, -1]
    assert simulator.state_dict()["settings"]["label"] == "a"


def test_missing_hooks_are_asked_for_by_their_public_names():
    class Unfinished(Base):
        _start, _move, _get_state = OldRules._start, OldRules._move, OldRules._get_state

    assert Unfinished.__abstractmethods__ == {"set_state_arrays", "copy_state_to"}
    with pytest.raises(TypeError, match="copy_state_to"):
        Unfinished()
