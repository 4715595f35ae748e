"""Knowing which state each row of a tensor was computed from."""

import functools
import itertools
import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .._body import MOST_STATES, Body
from .._inside import Call

States = NDArray[np.intp]
"""`[N]`, the state behind each row, or -1 if it is not known."""

_MARK = "_states_of_a_check"
_ENTRIES = {"linear", "cat", "batch_norm", "layer_norm", "lstm", "gru", "lstm_cell", "gru_cell"}
_REORDERING = {"t", "T", "mT", "get", "transpose", "permute", "flip", "roll", "index_select"}
_REORDERING |= {"repeat", "repeat_interleave", "tile", "sort", "matmul", "bmm", "einsum"}


def states_of(tensor: object) -> States | None:
    return getattr(tensor, _MARK, None)


def recognised(call: Call, body: Body) -> tuple[States, bool] | None:
    """The states of observations that enter a network here, and whether they are unaltered."""
    if call.name == "embedding" and len(call.args[1]) == body.size:
        indices = call.args[0].cpu().numpy().reshape(-1)
        return np.where(indices < MOST_STATES, indices, -1), True
    if call.name not in _ENTRIES:
        return None
    given = call.tensors if call.name == "cat" else call.tensors[:1]
    is_joined = call.name != "cat" or call.result.shape[-1] > body.size
    for tensor in given:
        if is_joined and tensor.shape[-1:] == (body.size,) and states_of(tensor) is None:
            return _nearest(tensor.detach().cpu().float().numpy().reshape(-1, body.size), body)
    return None


def _nearest(inputs: NDArray[np.float32], body: Body) -> tuple[States, bool]:
    inputs, rows = inputs[:, None, :MOST_STATES], body.all_rows[:, :MOST_STATES]
    same = (np.abs(inputs - rows) < 1e-3).all(-1)
    is_unaltered = bool(same.any())
    if not is_unaltered and body.size >= 3:
        same = (np.sign(inputs) == np.sign(rows)).all(-1)
    return np.where(same.any(-1), same.argmax(-1), -1), is_unaltered


def inherited(call: Call) -> States | None:
    """The states of a call's arguments, if its result keeps their rows in order."""
    if call.name in ("log_prob", "entropy"):
        parts = vars(getattr(call.args[0], "_dirichlet", call.args[0]))  # Beta is made of one.
        return next((x for x in map(states_of, parts.values()) if x is not None), None)
    if call.name in ("cat", "stack"):
        pieces = [states_of(x) for x in call.tensors]
        known = [x for x in pieces if x is not None]
        if [*call.args, call.kwargs.get("dim", 0)][1] == 0:
            return np.concatenate(known) if len(known) == len(pieces) else None
        return known[0] if known else None
    given = call.args[: 1 if call.name == "getitem" else 2]
    states = next((x for x in map(states_of, given) if x is not None), None)
    if states is None or len(states) == 1:
        return states
    if call.name == "getitem":
        source, index = call.args[0], call.args[1]
        index = index[0] if isinstance(index, tuple) else index
        if index is None or index is Ellipsis or len(source) != len(states):
            return states if index is None or index is Ellipsis or len(source) == 1 else None
        return np.ravel(states[index.numpy() if isinstance(index, Tensor) else index])
    return None if call.name in _REORDERING else states


def mark(result: Any, states: States) -> None:
    """Note the states on each tensor of `result` that has as many rows."""
    for tensor in result if isinstance(result, tuple) else [result]:
        if isinstance(tensor, Tensor) and len(states) in _row_counts(tensor.shape):
            setattr(tensor, _MARK, states)


@functools.lru_cache
def _row_counts(shape: tuple[int, ...]) -> set[int]:
    return set(itertools.accumulate(shape, operator.mul, initial=1))
