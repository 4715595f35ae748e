"""Gymnasium's vector layout: one value per copy, as one batch."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from rl_mind.env._backends._protocol import Batch, Info


def snapshot(value: Any) -> Any:
    """A copy of an observation or an action that its environment cannot change."""
    if isinstance(value, np.ndarray):
        return value.copy()
    return value if isinstance(value, np.generic | int | float) else copy.deepcopy(value)


def batch_rows(space: Space[Any], rows: Sequence[object]) -> Batch:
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
