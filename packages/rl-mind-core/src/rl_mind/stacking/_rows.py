"""The one rule of a stack: in a batch of `S` members, row `i` belongs to member `i % S`.

Unlike a block of rows for each member, this survives `flatten()`, `cat` and a ring buffer.
"""

from collections.abc import Sequence
from contextvars import ContextVar

from torch import Tensor, nn

MAPPING: ContextVar[set[nn.Module] | None] = ContextVar("mapping", default=None)
"""The modules that `vmap` is running. They see the rows of only one member."""


def rows_each(count: int, size: int, what: object) -> int:
    """How many of `count` rows each of `size` members has."""
    if MAPPING.get() is not None:
        raise called_from_outside()
    if count % size:
        raise ValueError(
            f"a stack of {size} takes as many rows from each member, but got {count} in {what}. "
            "Make the environments with stacked_env, and do not mask or drop rows. To use one "
            "member alone, take it out with stack.members."
        )
    return count // size


def called_from_outside() -> TypeError:
    return TypeError(
        "a stacked module that has weights of its own cannot call another from its methods. "
        "Call the two in turn, or build one as a part of the other."
    )


def by_member(rows: Tensor, size: int) -> Tensor:
    """`[..., n * S, width]` as `[S, rows, width]`."""
    rows_each(rows.shape[-2] if rows.ndim > 1 else 1, size, "a layer's input")
    return rows.reshape(-1, size, rows.shape[-1]).transpose(0, 1)


def as_rows(members: Tensor, batch_shape: Sequence[int]) -> Tensor:
    """Undo `by_member`: `[S, rows, width]` as `[*batch_shape, width]`."""
    return members.transpose(0, 1).reshape(*batch_shape, members.shape[-1])
