"""Gymnasium's vector layout: one value per environment, as one batch."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.typing import NDArray

from rl_mind.env._backends._protocol import Batch, Info


def snapshot(value: Any) -> Any:
    """A copy of an observation or an action that its environment cannot change."""
    if isinstance(value, np.ndarray):
        return value.copy()
    return value if isinstance(value, np.generic | int | float) else copy.deepcopy(value)


def batch_rows(space: Space[Any], rows: Sequence[object]) -> Batch:
    """A new batch, in Gymnasium's layout, of one observation per environment."""
    empty: Any = create_empty_array(space, len(rows))
    try:
        batch = concatenate(space, rows, empty)
        _check_whole_numbers(batch, rows)
        return batch
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"the environment gave observations that do not fit its space {space}: {error}"
        ) from error


def _check_whole_numbers(batch: Batch, rows: Sequence[Any]) -> None:
    """Refuse integers that the dtype of their space has wrapped round or rounded."""
    if not isinstance(batch, np.ndarray):
        for key in batch if isinstance(batch, dict) else range(len(batch)):
            if isinstance(batch[key], np.ndarray | dict | tuple):
                _check_whole_numbers(batch[key], [row[key] for row in rows])
    elif len(rows) and (given := np.asarray(rows[0]).dtype) != batch.dtype:
        values = np.asarray(rows) if given.kind in "iu" else None
        if values is not None and not np.array_equal(batch.astype(values.dtype), values):
            raise ValueError(f"{batch.dtype} cannot hold all from {values.min()} to {values.max()}")


def merge_infos(infos: Sequence[Info]) -> Info:
    """One info per environment, in Gymnasium's vector layout: an array and a mask per key.

    Gymnasium casts every value to the first one's dtype. Here it widens if a value needs that.
    """
    merged: Info = {}
    for key in dict.fromkeys(key for info in infos for key in info):
        given = {index: info[key] for index, info in enumerate(infos) if key in info}
        if key == "final_obs":
            merged[key] = _objects(given, len(infos))
        elif all(isinstance(value, dict) for value in given.values()):
            merged[key] = merge_infos([info.get(key, {}) for info in infos])
        else:
            merged[key] = _column(given, len(infos))
        merged[f"_{key}"] = np.array([key in info for info in infos])
    return merged


def split_info(info: Info, num_envs: int) -> list[Info]:
    """Undo `merge_infos`. A key without a mask is taken to come from every environment."""
    infos: list[Info] = [{} for _ in range(num_envs)]
    for key, column in info.items():
        if not (key.startswith("_") and key[1:] in info):
            values = split_info(column, num_envs) if isinstance(column, dict) else column
            for index in np.flatnonzero(info.get(f"_{key}", [True] * num_envs)):
                infos[index][key] = values[index]
    return infos


def _column(given: Mapping[int, object], num_envs: int) -> NDArray[Any]:
    """`[num_envs, ...]`, with each value in its own row: numbers if possible, else objects."""
    first = next(iter(given.values()))
    if type(first) in (int, float, bool) or isinstance(first, np.number | np.ndarray):
        try:
            arrays = [np.asarray(value) for value in given.values()]
        except (ValueError, TypeError, RuntimeError):  # A ragged list, or a tensor on a GPU.
            return _objects(given, num_envs)
        if len({array.shape for array in arrays}) == 1 and (dtype := _dtype_of(arrays)) is not None:
            column = np.zeros((num_envs, *arrays[0].shape), dtype)
            column[list(given)] = arrays
            return column
    return _objects(given, num_envs)


def _dtype_of(arrays: Sequence[NDArray[Any]]) -> np.dtype[Any] | None:
    """The first array's dtype if it holds them all, else a common one that does."""
    dtypes = {array.dtype for array in arrays}
    if len(dtypes) == 1:
        return arrays[0].dtype
    kinds = {dtype.kind for dtype in dtypes}
    if not kinds <= set("biuf"):
        return np.result_type(*dtypes) if len(kinds) == 1 and kinds <= set("cSU") else None
    for dtype in (arrays[0].dtype, np.result_type(*dtypes)):
        if all(_holds(dtype, array) for array in arrays):
            return dtype
    return None


def _holds(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(dtype)
        back = cast.astype(array.dtype)
    # Both ways: a comparison of an int with a float rounds, and a way back may wrap around.
    return all(np.array_equal(x, array, equal_nan=True) for x in (cast, back))


def _objects(given: Mapping[int, object], num_envs: int) -> NDArray[np.object_]:
    column = np.full(num_envs, None, object)
    for index, value in given.items():
        column[index] = value
    return column


def split_reset_mask(options: Info | None, num_envs: int) -> tuple[Info | None, list[bool]]:
    """The options meant for the environments, and those that Gymnasium's `reset_mask` selects."""
    if options is None or "reset_mask" not in options:
        return options, [True] * num_envs
    mask = np.asarray(options["reset_mask"])
    if mask.shape != (num_envs,) or mask.dtype != np.bool_:
        raise ValueError(f"reset_mask must be {num_envs} booleans, got {mask!r}")
    return {key: value for key, value in options.items() if key != "reset_mask"}, mask.tolist()
