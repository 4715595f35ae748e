"""The one interface behind which `VecEnv` steps its copies."""

import copy
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

Outcome = tuple[Any, Any, NDArray[np.float64], NDArray[np.bool_], NDArray[np.bool_]]
"""`obs`, `next_obs`, `reward`, `terminated` and `truncated`, sharing memory with nothing."""

Seeds = Sequence[int | None]
Info = dict[str, Any]


class Backend(Protocol):
    """Steps copies with NumPy data: in this process, in workers, or as one simulator."""

    single_observation_space: Space[Any]
    single_action_space: Space[Any]
    metadata: dict[str, Any]
    render_mode: str | None

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Any, Info]:
        """Start episodes, as a Gymnasium vector environment does."""

    def advance(self, actions: Any) -> Outcome:
        """Step with checked actions, which it neither keeps nor changes."""

    def last_info(self) -> Info:
        """The info that Gymnasium would have given with the last step or reset."""

    def state_dict(self) -> dict[str, Any]:
        """What it takes to carry on exactly, as plain data."""

    def close(self) -> None:
        """Release the copies."""


def snapshot(value: Any) -> Any:
    """A copy of an observation or an action that its environment cannot change."""
    if isinstance(value, np.ndarray):
        return value.copy()
    return value if isinstance(value, np.generic | int | float) else copy.deepcopy(value)


def batch_rows(space: Space[Any], rows: Sequence[Any]) -> Any:
    """A new batch, in Gymnasium's layout, of one observation per copy."""
    empty: Any = create_empty_array(space, len(rows))
    try:
        return concatenate(space, rows, empty)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"the environment gave observations that do not fit its space {space}: {error}"
        ) from error


def merge_infos(infos: Sequence[Info]) -> Info:
    """One info per copy, in Gymnasium's vector layout: an array and a mask per key."""
    merger: VectorEnv[Any, Any, Any] = VectorEnv()
    merger.num_envs = len(infos)
    merged: Info = {}
    for index, info in enumerate(infos):
        merged = merger._add_info(merged, info, index)
    return merged


def split_reset_mask(options: Info | None, num_envs: int) -> tuple[Info | None, list[bool]]:
    """The options meant for the copies, and which copies Gymnasium's `reset_mask` selects."""
    if options is None or "reset_mask" not in options:
        return options, [True] * num_envs
    mask = np.asarray(options["reset_mask"])
    if mask.shape != (num_envs,) or mask.dtype != np.bool_:
        raise ValueError(f"reset_mask must be {num_envs} booleans, got {mask!r}")
    return {key: value for key, value in options.items() if key != "reset_mask"}, mask.tolist()
