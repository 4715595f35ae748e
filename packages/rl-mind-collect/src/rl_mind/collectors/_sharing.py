"""Noticing that someone else has moved an environment, and saving one's state."""

import weakref
from collections.abc import Mapping
from typing import Any

from rl_mind.env import VecEnv, VecEnvLike

# A `VecEnv` counts its own moves. Of a user's class we only see which of our objects ran it last.
_last_user: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def claim(env: VecEnvLike, user: object) -> None:
    """Note that `user`, a collector or an evaluator, is about to move `env`."""
    _last_user[id(env)] = user


def last_user(env: VecEnvLike) -> object:
    """The living collector or evaluator that claimed `env` last, if any."""
    return _last_user.get(id(env))


def position(env: VecEnvLike, user: object) -> tuple[object, object]:
    """A value that changes when `env` is replaced, or moved by anyone but `user`."""
    if isinstance(env, VecEnv):
        return env._engine, env._engine.moves
    return env, _inner_positions(env, depth=4) or last_user(env) is user


def _inner_positions(wrapper: object, depth: int) -> list[object]:
    """The positions of the `VecEnv`s that a user's own class is built around."""
    found: list[object] = []
    for part in getattr(wrapper, "__dict__", {}).values():
        if isinstance(part, VecEnv):
            found.append(position(part, None))
        elif depth and hasattr(part, "same_step_reset"):
            found += _inner_positions(part, depth - 1)
    return found


def env_state(env: Any) -> Any:
    """The state of `env`, which must have a `state_dict`."""
    _check_has(env, "state_dict")
    return env.state_dict()


def load_env_state(env: Any, state: Mapping[str, Any]) -> None:
    """Restore what `env_state` gave."""
    _check_has(env, "load_state_dict")
    env.load_state_dict(state)


def _check_has(env: object, method: str) -> None:
    if not hasattr(env, method):
        raise TypeError(
            f"{type(env).__name__} cannot be saved or restored: give it the methods state_dict "
            "and load_state_dict, or leave its collector or evaluator out of the checkpoint"
        )
