"""Noticing that someone else has moved an environment, and saving one's state."""

import weakref
from collections.abc import Mapping
from typing import Any

from rl_mind.env import VecEnvLike

# A `VecEnv` counts its own moves. Of a user's class we only see which of our objects ran it last.
_last_user: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def claim(env: VecEnvLike, user: object) -> None:
    """Note that `user`, a collector or an evaluator, is about to move `env`."""
    _last_user[id(env)] = user


def position(env: VecEnvLike, user: object) -> tuple[object, object]:
    """A value that changes when `env` is replaced, or moved by anyone but `user`."""
    engine = getattr(env, "_engine", None)
    moves = getattr(engine, "moves", None)
    return (env, _last_user.get(id(env)) is user) if moves is None else (engine, moves)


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
