"""Ways to draw training batches."""

from collections.abc import Iterator
from typing import TypeVar

import torch
from torch import Tensor

from rl_mind.core import TensorStruct
from rl_mind.core._checks import number_between, whole_number
from rl_mind.core._members import refuse_members
from rl_mind.core._tree import join_trees, take_rows
from rl_mind.data._ring import RingBuffer, RowsT

DataT = TypeVar("DataT", bound=TensorStruct | Tensor)


def minibatches(data: DataT, batch_size: int, shuffle: bool = True) -> Iterator[DataT]:
    """Yield every row of `data` `[N, ...]` once, as copies. The last batch may be smaller."""
    if shuffle and isinstance(data, TensorStruct | Tensor):
        refuse_members(data, "minibatches", "Call stack.minibatches(data, batch_size) instead.")
    return _minibatches(data, len(data), whole_number("batch_size", batch_size), shuffle)


def _minibatches(data: DataT, rows: int, batch_size: int, shuffle: bool) -> Iterator[DataT]:
    order = torch.randperm(rows, device="cpu") if shuffle else torch.arange(rows, device="cpu")
    for start in range(0, rows, batch_size):
        index = order[start : start + batch_size]
        # Whatever else has rows, such as a `TensorDataset`, is indexed in its own way.
        yield take_rows(data, index) if isinstance(data, TensorStruct | Tensor) else data[index]


def sample_mixed(
    first: RingBuffer[RowsT], second: RingBuffer[RowsT], batch_size: int, ratio: float = 0.5
) -> RowsT:
    """Sample one batch from two buffers, such as demonstrations and online data.

    Returns:
        `[batch_size, ...]`: `round(ratio * batch_size)` rows of `first`, then rows of `second`.
    """
    batch_size = whole_number("batch_size", batch_size)
    from_first = round(number_between("ratio", ratio, 0, 1) * batch_size)
    shares = {"first": (first, from_first), "second": (second, batch_size - from_first)}
    for name, (buffer, count) in shares.items():
        if count and not len(buffer):
            raise ValueError(
                f"ratio={ratio} asks for {count} rows of the {name} buffer, which is empty. "
                "Fill it first, or give it no share."
            )
    parts = [buffer.sample(count) for buffer, count in shares.values() if count]
    return join_trees(torch.cat, parts, "batch")
