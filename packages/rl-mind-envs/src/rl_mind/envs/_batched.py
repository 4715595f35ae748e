"""Our ids as true vector environments, for `gymnasium.make_vec` and `VecEnv`.

Stored `EnvSpec`s and installed entry points name these functions, so they stay here. Pickles of
version 1.0.0 also look for `BatchedGridWorld` in this module.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from rl_mind import batched
from rl_mind.batched._inputs import is_integer, plain_request
from rl_mind.batched._size import checked_num_envs
from rl_mind.envs._grid.simulator import BatchedGridWorld
from rl_mind.envs._ids import ENTRY_POINTS


def make_simulator(
    spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: Mapping[str, Any]
) -> BatchedGridWorld | None:
    """Return a fast equal of `SyncVectorEnv` over `gymnasium.make(spec, **kwargs)`, or None."""
    request = plain_request(spec, kwargs)
    if request is None or spec.entry_point not in ENTRY_POINTS.values():
        return None
    arguments, limit = request
    try:
        single: Any = load_env_creator(str(spec.entry_point))(**arguments)
    except TypeError:
        return None  # An unknown argument: let `gymnasium.make` name it.
    if single._floors_pending:
        return None  # With no seed for the map, each real environment would draw its own.
    simulator = BatchedGridWorld(single, num_envs, autoreset_mode, limit)
    simulator.spec = spec
    return simulator


def _make_vec(
    name: str,
    num_envs: int,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    **kwargs: Any,
) -> VectorEnv[Any, Any, Any]:
    """What `gymnasium.make_vec` calls. Real environments take over where the batch would differ."""
    make: Callable[..., VectorEnv[Any, Any, Any] | None]
    if name == "RandomWalk":
        spec, make = EnvSpec("RandomWalk-v0", "rl_mind.envs:RandomWalkEnv"), batched.make_simulator
    else:
        spec, make = EnvSpec(f"GridWorld-{name}-v0", ENTRY_POINTS[name]), make_simulator
    num_envs, mode = checked_num_envs("num_envs", num_envs), AutoresetMode(autoreset_mode)
    if is_integer(limit := kwargs.get("max_episode_steps")):
        kwargs["max_episode_steps"] = int(limit)  # `TimeLimit` refuses NumPy integers.
    return make(spec, num_envs, mode, kwargs) or SyncVectorEnv(
        [partial(gym.make, spec, **kwargs)] * num_envs, autoreset_mode=mode
    )


make_onehot_vec = partial(_make_vec, "OneHot")
make_mnist_vec = partial(_make_vec, "MNIST")
make_tabular_vec = partial(_make_vec, "Tabular")
make_random_walk_vec = partial(_make_vec, "RandomWalk")
