"""Chooses a batched simulator for an environment, but only when sure that it is equal."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode

from rl_mind.batched._acrobot import Acrobot
from rl_mind.batched._base import BatchedEnv
from rl_mind.batched._blackjack import Blackjack
from rl_mind.batched._cartpole import CartPole, ContinuousCartPole
from rl_mind.batched._control import ArrayControlEnv, FloatControlEnv
from rl_mind.batched._inputs import plain_request
from rl_mind.batched._maths import ARRAYS, FLOATS, agrees_with_scalars
from rl_mind.batched._mountain_car import ContinuousMountainCar, MountainCar
from rl_mind.batched._pendulum import Pendulum
from rl_mind.batched._physics import Physics
from rl_mind.batched._size import checked_num_envs
from rl_mind.batched._tabular import TabularEnv

Build = Callable[[int, AutoresetMode, int | None], BatchedEnv]

_CONTROL, _TEXT = "gymnasium.envs.classic_control", "gymnasium.envs.toy_text"

_BLACKJACK = f"{_TEXT}.blackjack:BlackjackEnv"

# Per entry point: its equations, or None if it has a table or is Blackjack.
_TASKS: dict[str, type[Physics] | None] = {
    f"{_CONTROL}.cartpole:CartPoleEnv": CartPole,
    "rl_mind.envs:ContinuousCartPoleEnv": ContinuousCartPole,
    f"{_CONTROL}.pendulum:PendulumEnv": Pendulum,
    f"{_CONTROL}.acrobot:AcrobotEnv": Acrobot,
    f"{_CONTROL}.mountain_car:MountainCarEnv": MountainCar,
    f"{_CONTROL}.continuous_mountain_car:Continuous_MountainCarEnv": ContinuousMountainCar,
    f"{_TEXT}.frozen_lake:FrozenLakeEnv": None,
    f"{_TEXT}.cliffwalking:CliffWalkingEnv": None,
    f"{_TEXT}.taxi:TaxiEnv": None,
    "rl_mind.envs:RandomWalkEnv": None,
    _BLACKJACK: None,
}
# These only fill a transition table, so any value will do.
_OF_TABLES = (
    "desc",
    "map_name",
    "is_slippery",
    "reward_schedule",
    "is_rainy",
    "length",
    "left_reward",
)


def make_simulator(
    spec: EnvSpec | str,
    num_envs: int,
    autoreset_mode: AutoresetMode = AutoresetMode.NEXT_STEP,
    kwargs: Mapping[str, Any] | None = None,
) -> BatchedEnv | None:
    """A fast equal of `SyncVectorEnv` over `num_envs` calls of `gymnasium.make(spec, **kwargs)`.

    Args:
        spec: A registered id, or its spec.
        num_envs: The number of parallel environments.
        autoreset_mode: When an ended environment starts again.
        kwargs: What would go to `gymnasium.make`, `max_episode_steps` included.

    Returns:
        None unless the entry point and every argument are known, there is no wrapper or render
        mode, and a short trial against the real environment gives the same bits on this machine.
    """
    num_envs = checked_num_envs("num_envs", num_envs)
    spec = gym.spec(spec) if isinstance(spec, str) else spec
    request = plain_request(spec, kwargs or {})
    if request is None or not isinstance(spec.entry_point, str) or spec.entry_point not in _TASKS:
        return None
    (arguments, limit), physics = request, _TASKS[spec.entry_point]
    if not all(_is_understood(name, value) for name, value in arguments.items()):
        return None
    if arguments.get("desc") is None and arguments.get("map_name", "") is None:
        return None  # Each FrozenLake would draw a map of its own.
    try:
        env = load_env_creator(spec.entry_point)(**arguments)
    except TypeError:
        return None  # An argument of another task or version: let `gymnasium.make` say so.

    build: Build
    if physics is None:
        build = partial(Blackjack if spec.entry_point == _BLACKJACK else TabularEnv, env)
    else:
        many = num_envs >= physics.arrays_from
        runner, maths = (ArrayControlEnv, ARRAYS) if many else (FloatControlEnv, FLOATS)
        if not agrees_with_scalars(maths):
            return None
        build = partial(runner, physics(env, maths))
    if not _passes_trial(build(1, AutoresetMode.NEXT_STEP, None), env):
        return None
    simulator = build(num_envs, autoreset_mode, limit)
    simulator.spec = spec
    return simulator


def _is_understood(name: str, value: object) -> bool:
    if name in ("g", "goal_velocity"):
        return type(value) in (int, float)  # A NumPy number would change Gymnasium's precision.
    if name in ("success_rate", "rainy_probability"):
        return isinstance(value, float)  # An int would change the dtype of `info["prob"]`.
    if name == "fickle_passenger":
        return not value
    return name in (*_OF_TABLES, "sutton_barto_reward", "fickle_probability", "natural", "sab")


def _passes_trial(simulator: BatchedEnv, env: Any) -> bool:
    """Whether the simulator follows the real environment, whose rules a new version may change."""
    space = copy.deepcopy(env.action_space)
    space.seed(0)
    simulator.reset(seed=0)
    env.reset(seed=0)
    for _ in range(16):
        action = space.sample()
        obs, reward, terminated, truncated, info = env.step(action)
        *got, got_info = simulator.step(np.array([action]))
        if isinstance(obs, tuple):
            got[0] = np.transpose(got[0])
        expected = [obs, reward, terminated, truncated, *info.values()]
        got += [got_info.get(key, [None]) for key in info]
        if not all(np.array_equal(a[0], b) for a, b in zip(got, expected, strict=True)):
            return False
        if terminated and isinstance(simulator, Blackjack):  # One game is too short to tell.
            simulator.reset()
            env.reset()
        elif terminated:
            break
    # Observations are rounded to float32, so the exact state is compared too.
    clone = copy.copy(env)
    simulator.hand_over([clone])
    same_draws = clone.np_random.random() == env.np_random.random()
    return same_draws and np.array_equal(getattr(clone, "state", 0), getattr(env, "state", 0))
