"""From an actor's tensors to checked Gymnasium actions."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from numpy.typing import NDArray
from torch import Tensor

from rl_mind._shared_core import keyed_items
from rl_mind.core import Action, TensorStruct
from rl_mind.env._observations import SpaceError, index_tuple_as_one, is_index_tuple, subspaces

ToArrays = Callable[[Any], Any]
"""Gives batched Gymnasium actions, which may share memory with its argument, or raises."""


def action_converter(space: Space[Any], num_envs: int, name: str = "actions") -> ToArrays:
    """A function that checks `[num_envs, ...]` actions, and gives them in Gymnasium's form.

    Errors call them `name`.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return _StructuredActions(space, num_envs, name)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return _RealActions(space, num_envs, name)
    if isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return _WholeActions(space, num_envs, name)
    raise SpaceError(
        f"{name} come from a {type(space).__name__} space, which has no tensor form. "
        "Pass wrappers=[...] with gymnasium.wrappers.TransformAction."
    )


class _ArrayActions:
    def __init__(self, space: Any, num_envs: int, name: str) -> None:
        self.space, self.name = space, name
        self.dtype = np.dtype(space.dtype)
        self.shape = (num_envs, *(space.shape or ()))

    def as_array(self, actions: object) -> NDArray[Any]:
        if isinstance(actions, Tensor):
            is_brain_float = actions.dtype == torch.bfloat16  # NumPy has no such type.
            array = (actions.float() if is_brain_float else actions).numpy(force=True)
        elif isinstance(actions, np.ndarray | list | tuple):
            array = np.asarray(actions)
        else:
            remedy = ": pass action.value" if isinstance(actions, Action) else ""
            raise TypeError(f"{self.name} must be a tensor, got {type(actions).__name__}{remedy}")
        if array.shape == self.shape:
            return array
        one_wide = math.prod(self.shape[1:]) == 1
        if one_wide and array.shape in (self.shape[:1], (self.shape[0], 1)):
            return array.reshape(self.shape)
        raise ValueError(
            f"{self.name} must have shape {list(self.shape)}, one row of {self.space} per "
            f"environment, got {list(array.shape)}"
        )

    def refuse(self, array: NDArray[Any], wrong: NDArray[np.bool_], expected: str) -> ValueError:
        row = int(np.argwhere(wrong)[0, 0])
        return ValueError(
            f"{self.name} for {self.space} must be {expected}, but sub-environment {row} got "
            f"{array[row]}. Check the actor's output; no environment has stepped."
        )


class _RealActions(_ArrayActions):
    """Values outside the bounds pass: environments clip them, each in its own way."""

    def __call__(self, actions: object) -> NDArray[Any]:
        given = self.as_array(actions)
        array = given.astype(self.dtype, casting="same_kind", copy=False)
        if given.dtype == np.float32 and self.dtype == np.float64:  # Which rounds a bound of 0.7.
            for bound in (self.space.low, self.space.high):
                array = np.where(given == bound.astype(np.float32), bound, array)
        if np.count_nonzero(np.isnan(array)):  # `any` takes twice as long.
            raise self.refuse(array, np.isnan(array), "numbers")
        return array


class _WholeActions(_ArrayActions):
    def __init__(self, space: Any, num_envs: int, name: str) -> None:
        super().__init__(space, num_envs, name)
        self.start = space.start if np.any(getattr(space, "start", 0)) else None
        self.low: Any = np.asarray(0)
        if isinstance(space, spaces.Box):
            self.low, self.high = space.low, space.high
        elif isinstance(space, spaces.MultiDiscrete):
            self.high = space.nvec - 1
        else:
            self.high = np.asarray(1 if isinstance(space, spaces.MultiBinary) else space.n - 1)

    def __call__(self, actions: object) -> NDArray[Any]:
        array = self.as_array(actions)
        wrong = (array < self.low) | (array > self.high)
        if array.dtype.kind not in "iu":
            wrong |= np.floor(array) != array  # As a NaN is.
        if np.count_nonzero(wrong):
            raise self.refuse(array, wrong, f"whole numbers from {self.low} to {self.high}")
        if self.start is not None:
            array = array.astype(np.int64) + self.start
        return array.astype(self.dtype, copy=False)


class _StructuredActions:
    def __init__(self, space: Space[Any], num_envs: int, name: str) -> None:
        self.name, self.is_tuple = name, isinstance(space, spaces.Tuple)
        self.parts = {
            key: action_converter(part, num_envs, f"{name}[{place!r}]")
            for key, place, part in subspaces(space)
        }
        self.columns = None
        if is_index_tuple(space):
            self.columns = _ArrayActions(index_tuple_as_one(space), num_envs, name)

    def __call__(self, actions: object) -> dict[Any, Any] | tuple[Any, ...]:
        if isinstance(actions, TensorStruct):
            actions = keyed_items(actions)
        elif self.columns is not None and isinstance(actions, Tensor | np.ndarray):
            actions = tuple(self.columns.as_array(actions).T)
        if self.is_tuple and isinstance(actions, tuple) and len(actions) == len(self.parts):
            actions = dict(zip(self.parts, actions, strict=True))
        if not isinstance(actions, Mapping) or set(actions) != set(self.parts):
            found = list(actions) if isinstance(actions, Mapping) else type(actions).__name__
            raise ValueError(
                f"{self.name} must be a struct with the fields {list(self.parts)}, got {found}. "
                "Build one with rl_mind.core.make_struct."
            )
        arrays = {key: convert(actions[key]) for key, convert in self.parts.items()}
        return tuple(arrays.values()) if self.is_tuple else arrays
