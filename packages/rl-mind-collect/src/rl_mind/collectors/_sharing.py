"""Noticing that someone else has moved an environment, and saving one's state."""

import contextlib
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

from rl_mind._shared_core import StateDict, Tree, fall_back, fallbacks
from rl_mind.env import VecEnv, VecEnvLike

# A `VecEnv` counts its own moves. Of a user's class we only see which of our objects ran it last.
# That is kept here by `id`, as such an object need not be hashable, or take new attributes.
_last_user: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


def claim(env: VecEnvLike[Tree], user: object) -> None:
    """Note that `user` is about to move `env`, so that a collector that shares it starts afresh."""
    if last_user(env) is not user:
        _last_user[id(env)] = user


def last_user(env: VecEnvLike[Tree]) -> object:
    """The living collector or evaluator that claimed `env` last, if any."""
    return _last_user.get(id(env))


def position(env: VecEnvLike[Tree], user: object) -> tuple[object, object]:
    """A value that changes when `env` is replaced, or moved by anyone but `user`."""
    if isinstance(env, VecEnv):
        return env._engine, env._engine.moves + env._engine.direct_moves.count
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


@contextlib.contextmanager
def info_withheld(env: VecEnvLike[Tree]) -> Iterator[None]:
    """In the block, `env.info` raises until `env` moves. It is not that of the episodes' ends."""
    if not isinstance(env, VecEnv):
        yield
        return
    env._info_withheld_at = env._engine.moves
    try:
        yield
    finally:
        env._info_withheld_at = None


def env_state(env: VecEnvLike[Tree]) -> StateDict | None:
    """The state of `env`. If it has no `state_dict`: `None`, or an error unless that is allowed."""
    if hasattr(env, "state_dict"):
        state: StateDict = env.state_dict()
        return state
    fall_back(_lacks_methods(env))
    return None


def load_env_state(env: VecEnvLike[Tree], state: Mapping[str, Any] | None) -> bool:
    """Restore what `env_state` gave, and say if it is exact. If not, `env` awaits a reset."""
    before = fallbacks()
    if state is not None and hasattr(env, "load_state_dict"):
        env.load_state_dict(state)
    else:
        fall_back(_lacks_methods(env))
    return fallbacks() == before


def _lacks_methods(env: object) -> TypeError:
    return TypeError(
        f"{type(env).__name__} cannot be saved or restored without the methods state_dict and "
        "load_state_dict."
    )
