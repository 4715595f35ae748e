"""A run's evaluations as JSON data, in the form that run folders and sweeps store."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rl_mind._common import as_json, json_number

if TYPE_CHECKING:
    import torch

    from rl_mind.evaluation import EvalResult


def history_as_json(history: "Iterable[EvalResult]") -> list[dict[str, Any]]:
    entries = []
    for result in history:
        entry = {
            "step": int(result.step),
            "is_best": bool(result.is_best),
            "metrics": {key: json_number(value) for key, value in result.metrics.items()},
            "rewards": [json_number(reward) for reward in result.rewards.reshape(-1).tolist()],
        }
        if result.lengths is not None:
            entry["lengths"] = result.lengths.tolist()
        if result.final_info:
            entry["final_info"] = as_json(result.final_info)
        entries.append(entry)
    return entries


def history_from_json(entries: Iterable[Mapping[str, Any]]) -> "list[EvalResult]":
    """Damaged data raises a `KeyError`, a `TypeError` or a `ValueError`."""
    import torch

    from rl_mind.evaluation import EvalResult

    return [
        EvalResult(
            typed(entry, "step", int),
            torch.tensor([float(r) for r in typed(entry, "rewards", list)], dtype=torch.float32),
            typed(entry, "is_best", bool),
            metrics={key: float(value) for key, value in typed(entry, "metrics", dict).items()},
            lengths=_tensor(typed(entry, "lengths", list)) if "lengths" in entry else None,
            final_info={key: _tensor(x) for key, x in dict(entry.get("final_info", {})).items()},
        )
        for entry in entries
    ]


def typed(record: Mapping[str, Any], key: str, kind: type) -> Any:
    """`record[key]`, which must be a `kind`."""
    if kind is int and isinstance(record[key], float) and record[key].is_integer():
        return int(record[key])
    if type(record[key]) is not kind:
        raise TypeError(f"{key!r} must be of type {kind.__name__}, got {record[key]!r:.40}")
    return record[key]


def _tensor(values: object) -> "torch.Tensor":
    """Booleans and integers stay what they are. Other numbers may be strings, such as "nan"."""
    import numpy as np
    import torch

    array = np.array(values)
    return torch.from_numpy(array if array.dtype.kind in "bi" else array.astype(np.float32))
