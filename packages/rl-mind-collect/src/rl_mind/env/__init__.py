"""Parallel Gymnasium environments, stepped together with tensors."""

from rl_mind._shared_core import register_moved as _register_moved
from rl_mind.env._info import WithInfo
from rl_mind.env._interface import EnvStep, VecEnvLike
from rl_mind.env._stacked import stacked_env
from rl_mind.env._states import state_index
from rl_mind.env._vec_env import VecEnv

__all__ = ["EnvStep", "VecEnv", "VecEnvLike", "WithInfo", "stacked_env", "state_index"]

_register_moved(
    {
        "rl_mind.env._copy:Copy": "rl_mind.env._backends._replay:ReplayableEnv",
        "rl_mind.env._simulator:Simulator": "rl_mind.env._backends._simulator:Simulator",
        "rl_mind.env._sync:SyncCopies": "rl_mind.env._backends._sync:SyncCopies",
    }
)
