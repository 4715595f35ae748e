"""Giving each member its own gradient, whichever way the program asks for it.

A mean over the rows of `S` members gives each `1 / S` of its gradient, and a sum gives it all. So
the last steps of the loss's graph decide whether the gradient is multiplied by `S`.
"""

import functools
import sys
import traceback
from collections.abc import Iterator, Sequence, Set
from typing import Any, Literal

import torch
from torch import Tensor

Reduction = Literal["mean", "sum", "weighted sum", "unclear"]

_FACTOR = "rl_mind.factor"  # In the `metadata` of a loss's node, once it is known.
_LOSS_ARGUMENTS = {
    torch.autograd.backward.__code__: "tensors",
    torch.autograd.grad.__code__: "outputs",
}
_LINEAR = {"Add", "Sub", "Rsub", "Neg", "Mul", "Div", "ToCopy", "Clone", "Stack", "Cat"}
_LINEAR |= {"View", "Squeeze", "Unsqueeze"}
_ERRORS = {"Pow", "Abs", "MseLoss", "SmoothL1Loss", "HuberLoss"}  # No 1 / N hides in their sum.


def backward(loss: Tensor, size: int, inputs: Sequence[Tensor] | None) -> None:
    """Scale the loss itself, which is quicker than scaling each weight's gradient."""
    # The caller has said that it is a mean, which settles what the graph leaves unclear.
    found = {x if x == "sum" else "mean" for x in _reductions(loss.grad_fn, size)}
    scaled = _factor(found, size) * loss
    node: Any = scaled.grad_fn
    if node is not None:
        node.metadata[_FACTOR] = 1
    torch.autograd.backward(scaled, inputs=inputs)


def own_gradient(size: int, gradient: Tensor) -> Tensor | None:
    """The hook of a stacked weight: the gradient that each member would get alone."""
    return gradient * size if _needs_scaling(torch._C._current_graph_task_id(), size) else None


@functools.lru_cache(8)
def _needs_scaling(backward_pass: int, size: int) -> bool:
    """Asked once in each `backward_pass`, and not for every weight."""
    factors = set()
    for loss in _losses():
        if loss.grad_fn is not None and loss.numel() == 1:
            known: Any = loss.grad_fn.metadata
            if _FACTOR not in known:
                found = _reductions(loss.grad_fn, size)
                known[_FACTOR] = _factor({x.removeprefix("weighted ") for x in found}, size)
            factors.add(known[_FACTOR])
    if len(factors) > 1:
        raise _unclear()
    return factors == {size}


def _losses() -> Sequence[Tensor]:
    """What is being differentiated. A hook is not told, so it is read from torch's own call."""
    for frame in _frames():
        if name := _LOSS_ARGUMENTS.get(frame.f_code):
            given = frame.f_locals[name]
            losses = [given] if isinstance(given, Tensor) else given
            return [loss for loss in losses if torch.is_tensor(loss)]
    return []


def _frames() -> Iterator[Any]:
    yield from (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    for top in sys._current_frames().values():  # A GPU's hooks run in a thread of their own.
        yield from (frame for frame, _ in traceback.walk_stack(top))


def _factor(found: Set[str], size: int) -> int:
    if found <= {"mean"}:
        return size
    if found == {"sum"}:
        return 1
    raise _unclear()


def _reductions(node: Any, size: int, is_scaled: bool = False) -> Iterator[Reduction]:
    """How each term of a loss lost its rows. `is_scaled` says that a factor follows `node`."""
    if node is None:
        return
    name, reduction = _name(node), getattr(node, "_saved_reduction", None)
    if name in _LINEAR or (name in ("Mean", "Sum") and not _may_reduce_rows(node, size)):
        for earlier, _ in node.next_functions:
            yield from _reductions(earlier, size, is_scaled or name in ("Mul", "Div"))
    elif name == "Mean" or reduction == 1:
        yield "mean"
    elif name in ("Sum", "Dot") or reduction == 2:
        summed = name if reduction else _name(node.next_functions[0][0])
        # The factor may be one over the number of rows, and an earlier mean may be the one of them.
        if is_scaled or summed == "Div" or _follows_a_mean(node, size):
            yield "unclear"
        else:
            yield "sum" if summed in _ERRORS else "weighted sum"
    else:
        yield "unclear"


def _may_reduce_rows(node: Any, size: int) -> bool:
    """Whether a mean or a sum is over a dimension that the members could share equally."""
    shape = node._saved_self_sym_sizes
    dims = getattr(node, "_saved_dim", None) or range(len(shape))
    signed = [dim - 2**64 if dim >= 2**63 else dim for dim in dims]  # torch gives them unsigned.
    return any(shape[dim] % size == 0 for dim in signed if shape)


def _follows_a_mean(node: Any, size: int) -> bool:
    waiting, seen = [node], {None, node}
    while waiting:
        node = waiting.pop()
        is_mean = _name(node) == "Mean" and _may_reduce_rows(node, size)
        if is_mean or getattr(node, "_saved_reduction", None) == 1:
            return True
        earlier = {each for each, _ in node.next_functions} - seen
        seen |= earlier
        waiting += earlier
    return False


def _name(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def _unclear() -> ValueError:
    return ValueError(
        "a stack cannot tell whether this loss is a mean or a sum over the rows, so it cannot give "
        "each seed its own gradient. If it is a mean, however it is written, call "
        "stack.backward(loss). Divide any term that is a sum, such as a penalty on the weights, by "
        "len(stack) first: stack.backward(mean + total / len(stack)). A mask that selects rows "
        "would mix the seeds, so multiply by it instead."
    )
