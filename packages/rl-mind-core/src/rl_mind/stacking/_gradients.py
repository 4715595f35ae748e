"""Giving each member its own gradient, whichever way the program asks for it.

A mean over the rows of `S` members gives each `1 / S` of its gradient, and a sum gives it all. So
the last steps of the loss's graph decide whether the gradient is multiplied by `S`.
"""

import sys
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

Reduction = Literal["mean", "sum", "scaled sum", "unclear"]

_FACTOR = "rl_mind.factor"  # In the `metadata` of a loss's node, once it is known.
_LOSS_ARGUMENTS = {
    torch.autograd.backward.__code__: "tensors",
    torch.autograd.grad.__code__: "outputs",
}
_LINEAR = ("Add", "Sub", "Rsub", "Neg", "Mul", "Div", "ToCopy", "Clone", "View", "Squeeze")


def backward(loss: Tensor, size: int, inputs: Sequence[Tensor] | None) -> None:
    """Scale the loss itself, which is quicker than scaling each weight's gradient."""
    # The caller has said that it is a mean, which settles what the graph leaves unclear.
    found = {"mean" if x == "unclear" else x for x in _reductions(loss.grad_fn)}
    scaled = _factor(found, size) * loss
    if (node := scaled.grad_fn) is not None:
        _metadata(node)[_FACTOR] = 1
    torch.autograd.backward(scaled, inputs=inputs)


def own_gradient(size: int, gradient: Tensor) -> Tensor | None:
    """The hook of a stacked weight: the gradient that each member would get alone."""
    factors = set()
    for loss in _losses():
        if loss.grad_fn is not None and loss.numel() == 1:
            known = _metadata(loss.grad_fn)
            if _FACTOR not in known:
                known[_FACTOR] = _factor(set(_reductions(loss.grad_fn)), size)
            factors.add(known[_FACTOR])
    if len(factors) > 1:
        raise _unclear()
    return gradient * size if factors == {size} else None


def _losses() -> Sequence[Tensor]:
    """What is being differentiated. A hook is not told, so it is read from torch's own call."""
    for frame in _frames():
        if name := _LOSS_ARGUMENTS.get(frame.f_code):
            given = frame.f_locals[name]
            return [
                x for x in ([given] if isinstance(given, Tensor) else given) if torch.is_tensor(x)
            ]
    return []


def _frames() -> Iterator[Any]:
    yield from (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    for top in sys._current_frames().values():  # A GPU's hooks run in a thread of their own.
        yield from (frame for frame, _ in traceback.walk_stack(top))


def _factor(found: set[Any], size: int) -> int:
    if found <= {"mean"}:
        return size
    if found == {"sum"}:
        return 1
    raise _unclear()


def _reductions(node: Any, of_a_sum: Reduction = "sum") -> Iterator[Reduction]:
    """How each term of a loss became one number. `of_a_sum` is what a sum at `node` counts as."""
    if node is None:
        return
    name = _name(node)
    if _is_mean(node):
        yield "mean"
    elif name in ("Sum", "Dot") or getattr(node, "_saved_reduction", None) == 2:
        yield "unclear" if _has_mean(node) else of_a_sum  # That mean may be the one over the rows.
    elif name in _LINEAR:
        if name in ("Mul", "Div") and of_a_sum != "unclear":  # Perhaps by the number of rows.
            of_a_sum = "unclear" if name == "Div" else "scaled sum"
        for earlier, _ in node.next_functions:
            yield from _reductions(earlier, of_a_sum)
    else:
        yield "unclear"


def _is_mean(node: Any) -> bool:
    return _name(node) == "Mean" or getattr(node, "_saved_reduction", None) == 1


def _has_mean(node: Any) -> bool:
    waiting, seen = [node], {None, node}
    while waiting and not _is_mean(waiting[-1]):
        earlier = {each for each, _ in waiting.pop().next_functions} - seen
        seen |= earlier
        waiting += earlier
    return bool(waiting)


def _name(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def _metadata(node: Any) -> dict[str, int]:
    known: dict[str, int] = node.metadata
    return known


def _unclear() -> ValueError:
    return ValueError(
        "a stack cannot tell whether this loss is a mean or a sum over the rows, so it cannot give "
        "each seed its own gradient. End every term with .mean(), or every term with .sum(), with "
        "any factor inside the sum. For a mean that is written in another way, call "
        "stack.backward(loss). For a penalty on the weights, use the optimiser's weight_decay."
    )
