"""Infos in `SyncVectorEnv`'s layout: an array per key, and under `_key` a mask of who gave it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def merged_info(chosen: Arrays, others: Arrays, mask: NDArray[np.bool_]) -> dict[str, Any]:
    """The info if the masked environments give `chosen` and the rest `others`, all `[B, ...]`."""
    sources = [(chosen, mask), (others, ~mask)] if chosen or others else []
    if not mask[0]:
        sources.reverse()  # Gymnasium takes a key's dtype from the first environment that gives it.
    info: dict[str, Any] = {}
    for arrays, giving in sources:
        for key, values in arrays.items() if giving.any() else ():
            if key not in info:
                info[key], info[f"_{key}"] = np.zeros_like(values), np.zeros_like(mask)
            info[key] = _widened(info[key], values[giving])
            info[key][giving] = values[giving]
            info[f"_{key}"] |= giving
    return info


def _widened(column: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """`column`, in a dtype that holds `values` too. Gymnasium would round them to its own."""
    if column.dtype == values.dtype:
        return column
    with np.errstate(invalid="ignore", over="ignore"):
        fits = np.array_equal(values.astype(column.dtype), values)
    return column if fits else column.astype(np.result_type(column, values))


def final_info(obs: NDArray[Any], info: Arrays, ended: NDArray[np.bool_]) -> dict[str, Any]:
    """The keys that tell how the environments that were reset in the same step had ended."""
    final_obs = np.full(len(ended), None, object)
    rows = ended.nonzero()[0]
    # Real environments give a Discrete observation as a Python int.
    for row, last in zip(rows, obs[rows].tolist() if obs.ndim == 1 else obs[rows], strict=True):
        final_obs[row] = last
    return {
        "final_obs": final_obs,
        "_final_obs": ended.copy(),
        "final_info": merged_info(info, {}, ended),
        "_final_info": ended.copy(),
    }
