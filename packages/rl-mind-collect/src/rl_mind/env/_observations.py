"""From Gymnasium's batched observations to tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor

from rl_mind._shared_core import is_image, tuple_key
from rl_mind.core import TensorStruct, make_struct

ToTensors = Callable[[Any], Any]
"""Takes batched observations that nobody else holds, and may reuse their memory."""

KeepDtype = bool | Literal["images"]
"""Whether observations keep their space's dtype: all of them, none, or only the images."""

_KEEP_DTYPE = "Make the VecEnv with keep_dtype=True, or scale the value down in a wrapper."


class SpaceError(TypeError):
    """An environment has a space, or a reward, with no tensor form."""


def observation_converter(
    space: Space[Any], keep_dtype: KeepDtype = False, key: str = ""
) -> ToTensors:
    """A function from Gymnasium's batched observations to the tensors that `VecEnv` gives.

    It may reuse their memory. Errors call `space` the part `key` of a larger one.
    """
    if isinstance(space, spaces.Discrete):
        return partial(_to_tensor, np.dtype(np.int64), space.start if space.start else None)
    if isinstance(space, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete):
        start = space.start if isinstance(space, spaces.MultiDiscrete) else None
        keeps = is_image(space) if keep_dtype == "images" else keep_dtype
        return partial(_to_tensor, np.dtype(space.dtype) if keeps else None, start)
    if is_index_tuple(space):
        return partial(_to_indices, index_tuple_as_one(space).start)
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = [
            (name, place, observation_converter(part, keep_dtype, f"{key}[{place!r}]"))
            for name, place, part in subspaces(space)
        ]
        return partial(_to_struct, parts)
    wrapper = "FilterObservation, which can drop that key" if key else "TransformObservation"
    raise SpaceError(
        f"observation{key} is a {type(space).__name__} space, which has no tensor form. "
        f"Pass wrappers=[...] with gymnasium.wrappers.{wrapper}."
    )


def float_dtype() -> type[np.floating[Any]]:
    """What observations and rewards are cast to, so that they meet weights of their own dtype."""
    return np.float64 if torch.get_default_dtype() == torch.float64 else np.float32


def as_floats(
    values: NDArray[Any], what: str, remedy: str = "Scale it down in a wrapper.", dtype: Any = None
) -> NDArray[Any]:
    """`values` as `dtype`, by default `float_dtype()`. Floats may be rounded, and nothing else."""
    dtype = dtype or float_dtype()
    if values.dtype == dtype or values.itemsize <= 2:
        return values.astype(dtype, copy=False)
    if values.dtype == np.float64 and dtype == np.float32 and np.vdot(values, values) < 1e76:
        return values.astype(dtype)  # None overflows. One call tells, as this runs at every step.
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(dtype)
        is_whole = values.dtype.kind in "iu"
        lost = floats.astype(values.dtype) != values if is_whole else np.isinf(floats)
    if np.count_nonzero(lost) and (wrong := values[lost & np.isfinite(values)]).size:
        raise ValueError(f"{what} holds {wrong[0]}, which {np.dtype(dtype)} cannot. {remedy}")
    return floats


def subspaces(space: Any) -> list[tuple[Any, Any, Space[Any]]]:
    """For each part of a Dict or Tuple: its key in a struct, its place in Gymnasium, its space."""
    if isinstance(space, spaces.Dict):
        return [(key, key, part) for key, part in space.spaces.items()]
    return [(tuple_key(place), place, part) for place, part in enumerate(space.spaces)]


def is_index_tuple(space: Space[Any]) -> bool:
    """Whether this is a Tuple of Discrete spaces, which one `[B, k]` tensor can hold."""
    return isinstance(space, spaces.Tuple) and all(isinstance(x, spaces.Discrete) for x in space)


def index_tuple_as_one(space: Any) -> spaces.MultiDiscrete:
    """The MultiDiscrete space with the same values as a Tuple of Discrete spaces."""
    return spaces.MultiDiscrete([x.n for x in space], start=[x.start for x in space])


def _to_tensor(dtype: np.dtype[Any] | None, start: Any, batch: NDArray[Any]) -> Tensor:
    if start is not None:
        batch = batch.astype(np.int64) - start
    if dtype is None:
        return torch.from_numpy(as_floats(batch, "an observation", _KEEP_DTYPE))
    return torch.from_numpy(batch.astype(dtype, copy=False))


def _to_indices(start: NDArray[Any], batch: tuple[NDArray[Any], ...]) -> Tensor:
    return torch.from_numpy(np.stack(batch, axis=1, dtype=np.int64) - start)


def _to_struct(parts: list[tuple[Any, Any, ToTensors]], batch: Any) -> TensorStruct:
    return make_struct({name: convert(batch[place]) for name, place, convert in parts})
