"""Checks of what callers give to a batched simulator. They run before anything changes.

The whole distribution's integer check is here, because importing `rl_mind.envs` registers ids.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from numpy.typing import ArrayLike, NDArray

Seed = int | np.integer[Any] | Sequence[int | None] | NDArray[np.integer[Any]] | None


def is_integer(value: object) -> TypeGuard[int | np.integer[Any]]:
    """Whether `value` is a Python or NumPy integer; a bool is not."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def checked_int(name: str, value: object, low: int, high: int | None = None) -> int:
    """Return `value` as a Python int in `[low, high]`."""
    if is_integer(value) and value >= low and (high is None or value <= high):
        return int(value)
    expected = f"an integer >= {low}" if high is None else f"an integer from {low} to {high}"
    got = int(value) if is_integer(value) else value
    raise ValueError(f"{name} must be {expected}, got {got!r}")


def seed_per_env(seed: Seed, num_envs: int) -> list[int | None]:
    """One seed (or None) per environment; an integer gives `seed + i` to environment `i`."""
    if seed is None:
        return [None] * num_envs
    if is_integer(seed) and seed >= 0:
        return list(range(int(seed), int(seed) + num_envs))
    if (
        isinstance(seed, Sequence | np.ndarray)
        and len(seed) == num_envs
        and all(one is None or (is_integer(one) and one >= 0) for one in seed)
    ):
        return [None if one is None else int(one) for one in seed]
    raise ValueError(
        f"seed must be None, a non-negative integer, or one of those for each of the {num_envs} "
        f"environments; got {seed!r}."
    )


def masked_rows(mask: object, num_envs: int) -> NDArray[np.intp]:
    """The environments that a `reset_mask` names."""
    if not isinstance(mask, np.ndarray) or mask.dtype != np.bool_:
        raise TypeError(f"options['reset_mask'] must be a NumPy array of bools; got {mask!r}.")
    if mask.shape != (num_envs,) or not mask.any():
        raise ValueError(
            f"options['reset_mask'] must have shape ({num_envs},) and at least one True; "
            f"got {mask!r}."
        )
    return mask.nonzero()[0]


def checked_actions(actions: ArrayLike, space: spaces.Space[Any], num_envs: int) -> NDArray[Any]:
    """`[B]` int64 for a Discrete space, else `[B, *shape]` floats of the precision given."""
    array = np.asarray(actions)
    shape = (num_envs, *(space.shape or ()))
    if array.shape != shape:
        raise ValueError(
            f"actions must have shape {shape}, a row per environment; got {array.shape}."
        )
    if isinstance(space, spaces.Discrete):
        low, high = int(space.start), int(space.start + space.n) - 1
        if array.dtype.kind not in "iu" or array.min() < low or array.max() > high:
            raise ValueError(f"actions must be integers from {low} to {high}; got {array!r}.")
        return array.astype(np.int64, copy=False)
    if array.dtype.kind not in "iuf" or array.dtype.itemsize > 8:
        raise TypeError(f"actions must be real numbers of at most 64 bits; got {array.dtype}.")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def matching_arrays(
    saved: Mapping[str, Any], expected: Mapping[str, NDArray[Any]]
) -> dict[str, NDArray[Any]]:
    """Copies of the saved arrays, which must have the expected names, shapes and dtypes."""
    arrays = {name: np.array(value) for name, value in saved.items()}
    got, wanted = (
        {name: f"{array.dtype}{list(array.shape)}" for name, array in group.items()}
        for group in (arrays, expected)
    )
    if got != wanted:
        raise ValueError(f"its arrays are {got}, where {wanted} are expected")
    return arrays


def plain_request(
    spec: EnvSpec, kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], int | None] | None:
    """What `gymnasium.make(spec, **kwargs)` would build, if that is one bare environment.

    Returns:
        The constructor's arguments and the time limit; None if there would be a render mode or
        wrappers other than Gymnasium's checks and time limit, or if the limit is invalid.
    """
    arguments = dict(kwargs)
    arguments.pop("disable_env_checker", None)
    limit = arguments.pop("max_episode_steps", None)
    if limit is None:
        limit = spec.max_episode_steps
    elif type(limit) is int and limit == -1:
        limit = None
    arguments = {**spec.kwargs, **arguments}
    if spec.additional_wrappers or arguments.pop("render_mode", None) is not None:
        return None
    if limit is not None and (type(limit) is not int or limit < 1):
        return None
    return arguments, limit
