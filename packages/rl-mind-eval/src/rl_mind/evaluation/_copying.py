"""A copy of an actor that shares nothing with it."""

import copy
import functools
from types import CellType, FunctionType, MethodType
from typing import Any, TypeVar

import numpy as np
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rl_mind.evaluation._outside import keep_outside_variables

T = TypeVar("T")
Memo = dict[int, Any]


class _DetachWhenCopied(TorchFunctionMode):
    """Lets `deepcopy` pass tensors that an actor cached from its last forward pass."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def copy_actor(actor: T) -> T:
    """A deep copy with no tie to the original's weights or its autograd graph."""
    memo: Memo = {}
    try:
        with _DetachWhenCopied():
            copied = copy.deepcopy(actor, memo)
            # `deepcopy` shares functions, and one such as `torch.compile(self.act)` or a lambda
            # would go on using the original.
            for key, part in list(memo.items()):
                if key != id(memo):  # That entry lists the originals.
                    _rebind_functions_in(part, memo)
            result: T = _rebound(copied, memo) if copied is actor else copied
            keep_outside_variables(result, memo)
    except Exception as error:
        error.add_note(
            "The evaluator keeps a deep copy of the best actor. Keep what cannot be copied, such "
            "as a writer or an open file, outside the actor."
        )
        raise
    return result


def _rebind_functions_in(part: object, memo: Memo) -> None:
    holder: Any = part if isinstance(part, dict | list) else getattr(part, "__dict__", {})
    for key, value in list(enumerate(holder) if isinstance(holder, list) else holder.items()):
        if (new := _rebound(value, memo)) is not value:
            holder[key] = new


def _rebound(value: Any, memo: Memo) -> Any:
    """`value`; or for a function that closes over the originals, one that uses the copies."""
    if type(value) is tuple:
        items = tuple(_rebound(item, memo) for item in value)
        return value if all(x is y for x, y in zip(items, value, strict=True)) else items
    if type(value) is functools.partial and (func := _rebound(value.func, memo)) is not value.func:
        return functools.partial(func, *value.args, **value.keywords)
    if isinstance(value, MethodType) and id(value.__self__) in memo:
        return MethodType(value.__func__, memo[id(value.__self__)])
    if hasattr(type(value), "cache_info") and (inner := _rebound(value.__wrapped__, memo)):
        return value if inner is value.__wrapped__ else inner
    if not isinstance(value, FunctionType):
        return value
    if eager := getattr(value, "_torchdynamo_orig_callable", None):
        return _captured(eager, memo)  # Uncompiled, or each new best would be compiled again.
    if id(value) not in memo:
        memo[id(value)] = value  # For a function that closes over itself.
        memo[id(value)] = _with_copied_captures(value, memo)
    return memo[id(value)]


def _with_copied_captures(function: FunctionType, memo: Memo) -> FunctionType:
    old = [*(cell.cell_contents for cell in function.__closure__ or ())]
    old += function.__defaults__ or ()
    new = [_captured(value, memo) for value in old]
    if all(x is y for x, y in zip(old, new, strict=True)):
        return function
    count = len(function.__closure__ or ())
    cells, defaults = tuple(map(CellType, new[:count])), tuple(new[count:])
    copied = FunctionType(function.__code__, function.__globals__, None, defaults, cells)
    copied.__kwdefaults__ = function.__kwdefaults__
    return copied


def _captured(value: object, memo: Memo) -> Any:
    if isinstance(value, nn.Module | Tensor | np.ndarray):
        return copy.deepcopy(value, memo)
    return memo[id(value)] if id(value) in memo else _rebound(value, memo)
