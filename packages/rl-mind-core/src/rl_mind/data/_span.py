"""When a rollout began and ended, on its collector's clock.

The span is kept on the rollout's `truncated` tensor. A field of its own would break programs that
go through a rollout's fields, or that join or store it with rollouts that have none. There it also
survives `dataclasses.replace`, and is rightly lost when the rollout is cut.
"""

from torch import Tensor

Span = tuple[int, int]


def set_span(truncated: Tensor, span: Span | None) -> None:
    """Say that the rollout with these flags `[T, B]` runs from `span[0]` to `span[1]`.

    Sequence and n-step replay join two rollouts only if one starts where the other stops.
    """
    if span is not None:
        vars(truncated)["rollout_span"] = span


def span_of(truncated: Tensor) -> Span | None:
    span: Span | None = getattr(truncated, "rollout_span", None)
    return span
