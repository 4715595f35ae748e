"""When each row of a rollout was collected, on its collector's clock.

The times are kept on the rollout's `truncated` tensor. A field of its own would break programs that
go through a rollout's fields, or that join or store it with rollouts that have none. There they
also survive `dataclasses.replace`.
"""

from collections.abc import Sequence

from torch import Tensor


def set_span(truncated: Tensor, span: tuple[int, int] | None) -> None:
    """Say that the rollout with these flags `[T, B]` runs from `span[0]` to `span[1]`.

    Sequence and n-step replay join two steps only if one starts where the other stops.
    """
    if span is not None:
        vars(truncated)["rollout_span"] = span


def set_times(truncated: Tensor, times: Sequence[int] | None) -> None:
    """Say when each of the `T` rows began, if `truncated` is still `[T, B]`."""
    if times is not None and truncated.ndim == 2 and len(truncated) == len(times):
        vars(truncated)["rollout_times"] = times


def times_of(truncated: Tensor) -> Sequence[int] | None:
    span = getattr(truncated, "rollout_span", None)
    times: Sequence[int] | None = getattr(truncated, "rollout_times", span and range(*span))
    return times
