"""What gets no batched simulator, and what a simulator does with bad input."""

import dataclasses
import math
import subprocess
import sys
from importlib.metadata import entry_points

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import AcrobotEnv, CartPoleEnv, pendulum
from gymnasium.envs.registration import WrapperSpec
from gymnasium.vector import AutoresetMode

from rl_mind.batched import _factory, make_simulator
from tests.envs.batched.twins import CONTROL, TABULAR, TAXI, Twins


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("Blackjack-v1", {"decks": 1}),
        ("CartPole-v1", {"render_mode": "rgb_array"}),
        ("CartPole-v1", {"gravity": 1.6}),
        ("CartPole-v1", {"max_episode_steps": 0}),
        ("CartPole-v1", {"max_episode_steps": 2.5}),
        ("Pendulum-v1", {"g": np.float32(9.81)}),
        ("FrozenLake-v1", {"map_name": None}),
        ("FrozenLake-v1", {"success_rate": 1}),
        (TAXI, {"fickle_passenger": True}),
    ],
    ids=str,
)
def test_what_is_not_understood_is_left_to_gymnasium(name, kwargs):
    assert make_simulator(name, 2, kwargs=kwargs) is None


@pytest.mark.parametrize(
    "change",
    [
        {"entry_point": "someone_else:CartPoleEnv"},
        {"entry_point": type("Mine", (CartPoleEnv,), {})},
        {"kwargs": {"render_mode": "human"}},
        {"additional_wrappers": (WrapperSpec("ClipReward", "gymnasium.wrappers:ClipReward", {}),)},
    ],
    ids=["entry point", "subclass", "render mode", "wrapper"],
)
def test_an_id_registered_anew_is_left_to_gymnasium(change):
    assert make_simulator(dataclasses.replace(gym.spec("CartPole-v1"), **change), 2) is None


@pytest.mark.parametrize(
    ("name", "owner", "attribute", "value"),
    [
        ("Acrobot-v1", AcrobotEnv, "book_or_nips", "nips"),
        ("Acrobot-v1", AcrobotEnv, "torque_noise_max", 1e-300),
        ("Pendulum-v1", pendulum, "DEFAULT_Y", 1 + 1e-12),
        ("Pendulum-v1", pendulum, "angle_normalize", lambda angle: angle + 1),
    ],
)
def test_the_trial_notices_changed_rules(name, owner, attribute, value, monkeypatch, both_paths):
    assert make_simulator(name, 2) is not None
    monkeypatch.setattr(owner, attribute, value)
    assert make_simulator(name, 2) is None


def test_a_sine_that_is_rarely_one_bit_off_is_noticed(monkeypatch):
    def sin(x):
        return math.nextafter(math.sin(x), 2) if 2 < x < 3 else math.sin(x)

    monkeypatch.setattr(_factory, "FLOATS", dataclasses.replace(_factory.FLOATS, sin=sin))
    assert make_simulator("CartPole-v1", 2) is None


def test_every_advertised_id_gets_a_simulator():
    ours = [e for e in entry_points(group="rl_mind.simulators") if e.load() is make_simulator]
    names = {entry.name for entry in ours} & gym.registry.keys()
    assert names >= {*CONTROL, *TABULAR}
    for name in names:
        assert make_simulator(gym.spec(name), 2, AutoresetMode.SAME_STEP, {}).spec.id == name


def test_making_a_simulator_registers_nothing_and_loads_no_torch():
    code = """
import sys, gymnasium
before = set(gymnasium.registry)
from rl_mind.batched import make_simulator
make_simulator("CartPole-v1", 2).reset()
print(set(gymnasium.registry) - before, "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set() False\n"


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("CartPole-v1", lambda env: env.step([0, 2]), "integers from 0 to 1"),
        ("FrozenLake-v1", lambda env: env.step([0, -1]), "integers from 0 to 3"),
        ("CartPole-v1", lambda env: env.step([0.5, 1]), "integers from 0 to 1"),
        ("CartPole-v1", lambda env: env.step([0]), r"shape \(2,\)"),
        ("Pendulum-v1", lambda env: env.step(np.zeros((2, 5))), r"shape \(2, 1\)"),
        ("Pendulum-v1", lambda env: env.step([["a"], ["b"]]), "real numbers"),
        ("CartPole-v1", lambda env: env.reset(seed=-1), "seed must"),
        ("CartPole-v1", lambda env: env.reset(seed=True), "seed must"),
        ("CartPole-v1", lambda env: env.reset(seed=[1]), "seed must"),
        ("CartPole-v1", lambda env: env.reset(seed=[1, 0.5]), "seed must"),
        ("CartPole-v1", lambda env: env.reset(seed=1, options={"low": 1, "high": 0}), "bound"),
        ("CartPole-v1", lambda env: env.reset(options={"reset_mask": [1, 0]}), "array of bools"),
        ("CartPole-v1", lambda env: env.reset(options={"reset_mask": np.ones(3, bool)}), "shape"),
        ("CartPole-v1", lambda env: env.hand_over([]), "2 environments"),
    ],
)
def test_a_refused_call_changes_nothing(name, call, message):
    twins = Twins(name, 2, AutoresetMode.SAME_STEP, max_episode_steps=5)
    twins.reset(seed=0)
    with pytest.raises((TypeError, ValueError), match=message):
        call(twins.fast)
    twins.run(12)


def test_everything_waits_for_a_full_reset():
    simulator = make_simulator("CartPole-v1", 2)
    with pytest.raises(gym.error.ResetNeeded):
        simulator.step([0, 0])
    with pytest.raises(gym.error.ResetNeeded):
        simulator.reset(options={"reset_mask": np.array([True, False])})


def test_numpy_integers_are_integers_and_options_are_left_alone():
    options = {"reset_mask": np.array([True, True])}
    obs, _ = make_simulator("CartPole-v1", np.int32(2)).reset(seed=np.int64(3), options=options)
    np.testing.assert_array_equal(obs, make_simulator("CartPole-v1", 2).reset(seed=[3, 4])[0])
    assert "reset_mask" in options
    with pytest.raises(ValueError, match="num_envs"):
        make_simulator("CartPole-v1", 0)
