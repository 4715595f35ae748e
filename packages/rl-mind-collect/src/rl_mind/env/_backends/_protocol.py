"""The one interface behind which `VecEnv` steps its environments. All data here is NumPy's."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from rl_mind._shared_core import StateDict
from rl_mind.env._recipe import Recipe

BackendName = Literal["batched", "sync", "async", "native"]
Info = dict[str, Any]
Seeds = Sequence[int | None]

Batch = Any
"""Observations or actions of all environments: an array `[B, ...]`, or a dict or tuple of them."""

Outcome = tuple[Batch, Batch, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]
"""`obs`, `next_obs`, `reward`, `terminated` and `truncated`, sharing memory with nothing."""


class Backend(Protocol):
    """Steps all environments, and starts a new episode in each that has ended."""

    name: BackendName
    single_observation_space: Space[Any]
    single_action_space: Space[Any]
    metadata: Info
    render_mode: str | None

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Batch, Info]:
        """Start episodes, as a Gymnasium vector environment does."""

    def advance(self, actions: Batch) -> Outcome:
        """Step with checked actions, which it neither keeps nor changes."""

    def last_info(self) -> Info:
        """The info that Gymnasium would have given with the last step or reset."""

    def state_dict(self) -> StateDict:
        """What it takes to carry on exactly."""

    def new_copies(self, recipe: Recipe) -> "Copies":
        """As many real environments again, in workers if this back end has workers."""

    def close(self) -> None:
        """Release the environments."""


class Copies(Backend, Protocol):
    """A back end of real Gymnasium environments."""

    def call(self, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> list[Any]:
        """Each environment's attribute `name`; called with the arguments if it is a method."""

    def set_attr(self, name: str, values: Sequence[object]) -> None:
        """Set an attribute of every environment, to one value each."""

    def replay(self, states: Sequence[StateDict]) -> None:
        """Bring new environments to the points that `state_dict` gave under `"copies"`."""
