"""A batched simulator next to the `SyncVectorEnv` that it must equal."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import rl_mind.envs  # noqa: F401 (registers CartPoleContinuous-v1)
from rl_mind.batched import make_simulator

MODES = [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP]
TAXI = next(name for name in ("Taxi-v4", "Taxi-v3") if name in gym.registry)
CONTROL = [
    "CartPole-v1",
    "CartPoleContinuous-v1",
    "Pendulum-v1",
    "Acrobot-v1",
    "MountainCar-v0",
    "MountainCarContinuous-v0",
]
TABULAR = ["FrozenLake-v1", "CliffWalking-v1", TAXI]

# The observation along which pushing gains energy, so that goals, walls and speed caps are met.
_SPEED = {"Pendulum-v1": 2, "Acrobot-v1": 5, "MountainCar-v0": 1, "MountainCarContinuous-v0": 1}


def assert_identical(got, expected, where="output"):
    """Same types, dtypes, shapes and bits, at any depth."""
    assert type(got) is type(expected), where
    if isinstance(expected, dict):
        assert got.keys() == expected.keys(), where
        for key in expected:
            assert_identical(got[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.object_:
        for index, (a, b) in enumerate(zip(got, expected, strict=True)):
            assert_identical(a, b, f"{where}[{index}]")
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
        assert got.tobytes() == expected.tobytes(), f"{where}: {got!r} != {expected!r}"
    else:
        assert got == expected, where


class UnroundedSync(SyncVectorEnv):
    """Gymnasium would round one copy's `prob` of 1/3 to 0 after another's integer 1."""

    def _add_info(self, vector_infos, env_info, env_num):
        if "prob" in vector_infos and env_info.get("prob", 0) % 1:
            vector_infos["prob"] = vector_infos["prob"].astype(np.float64)
        return super()._add_info(vector_infos, env_info, env_num)


def make_sync(name, num_envs, mode, **kwargs):
    return UnroundedSync([partial(gym.make, name, **kwargs)] * num_envs, autoreset_mode=mode)


class Twins:
    """Gives both the same calls and compares everything they return."""

    def __init__(self, name, num_envs, mode, **kwargs):
        self.name = name
        self.fast = make_simulator(name, num_envs, mode, kwargs)
        assert self.fast is not None, f"{name} {kwargs} was refused"
        self.sync = make_sync(name, num_envs, mode, **kwargs)
        self.rng = np.random.default_rng(0)
        self.terminations = self.truncations = 0

    def reset(self, seed=None, **options):
        expected = self.sync.reset(seed=seed, options=dict(options) or None)
        assert_identical(self.fast.reset(seed=seed, options=options or None), expected, "reset")
        self.obs = expected[0]

    def actions(self, dtype=None):
        space, n = self.sync.single_action_space, self.sync.num_envs
        push = self.rng.uniform(-1, 1, n)
        if self.name in _SPEED:
            pump = np.copysign(0.5 + abs(push) / 2, self.obs[:, _SPEED[self.name]])
            push = np.where(self.rng.random(n) < 0.85, pump, push)
        if isinstance(space, gym.spaces.Discrete):
            return ((push + 1) / 2 * space.n).astype(dtype or np.int64)
        return (1.5 * space.high * push[:, None]).astype(dtype or space.dtype)  # Some out of range.

    def step(self, actions):
        expected = self.sync.step(actions.copy())
        assert_identical(self.fast.step(actions), expected, "step")
        self.obs = expected[0]
        self.terminations += expected[2].sum()
        self.truncations += expected[3].sum()
        return expected[2] | expected[3]

    def run(self, steps, dtype=None):
        for _ in range(steps):
            self.step(self.actions(dtype))

    def assert_same_hidden_state(self):
        """Observations are float32 and generators unseen: this compares what lies behind."""
        heirs = [make() for make in self.sync.env_fns]
        self.fast.hand_over(heirs)
        for heir, real in zip(heirs, self.sync.envs, strict=True):
            assert_identical(_hidden(heir), _hidden(real), "hidden")


def _hidden(env):
    bare = env.unwrapped
    return {
        "state": np.array(bare.state) if hasattr(bare, "state") else int(bare.s),
        "generator": bare.np_random.bit_generator.state,
        "seed": bare.np_random_seed,
        "elapsed": getattr(env, "_elapsed_steps", None),
        "beyond": getattr(bare, "steps_beyond_terminated", None),
        "last action": getattr(bare, "lastaction", None),
    }
