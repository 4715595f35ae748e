"""Weights that hold all members, and refuse what would treat them as one member's."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from torch import Tensor, nn
from torch.utils.hooks import unserializable_hook

from rl_mind.core._members import MixingError
from rl_mind.stacking._gradients import own_gradient

_CLIPPING = "Call stack.clip_grad_norm_(weights, limit) in its place."
_ELEMENTWISE = "Use one that treats each number alone, such as Adam, RMSprop or SGD."
# Parts of torch that look across a whole gradient, by their module and their function.
_MIXING = {
    ("torch.nn.utils.clip_grad", "clip_grad_norm_"): ("clip_grad_norm_", _CLIPPING),
    ("torch.nn.utils.clip_grad", "_clip_grads_with_norm_"): ("clip_grads_with_norm_", _CLIPPING),
    ("torch.optim.lbfgs", "LBFGS"): ("L-BFGS", _ELEMENTWISE),
    ("torch.optim._adafactor", "Adafactor"): ("Adafactor", _ELEMENTWISE),
}
_GRAD: Any = Tensor.grad
_DATA: Any = Tensor.data


def _refuse_initialiser(*args: object, **kwargs: object) -> NoReturn:
    raise TypeError(
        "these weights hold all the seeds of a stack, so an initialiser could give them the wrong "
        "scale. Initialise the network inside the function that stack.module builds with."
    )


def _guarded(values: Tensor) -> Tensor:
    """A weight's `values`, which refuse initialisers too if the user's own code asked for them."""
    if not sys._getframe(2).f_globals.get("__name__", "").startswith(("torch.", "rl_mind.")):
        refusals = dict.fromkeys(("uniform_", "normal_", "view_as"), _refuse_initialiser)
        vars(values).update(refusals, __getstate__=dict)  # So they are saved as a plain tensor.
    return values


class StackedWeight(nn.Parameter):
    """A parameter of all members. Plain methods, unlike `__torch_function__`, cost nothing."""

    # Every random initialiser calls one of these before it writes; `orthogonal_`, the last.
    uniform_ = normal_ = view_as = _refuse_initialiser

    def detach(self) -> Tensor:
        return _guarded(super().detach())

    @property
    def data(self) -> Tensor:
        return _guarded(_DATA.__get__(self))

    @data.setter
    def data(self, values: Tensor) -> None:
        _DATA.__set__(self, values)

    @property
    def grad(self) -> Tensor | None:
        caller = sys._getframe(1)
        name = caller.f_globals.get("__name__"), caller.f_code.co_qualname.partition(".")[0]
        if mixing := _MIXING.get(name):  # type: ignore[arg-type]
            raise MixingError(
                f"{mixing[0]} would mix the gradients of a stack's seeds. {mixing[1]}"
            )
        gradient: Tensor | None = _GRAD.__get__(self)
        return gradient

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        _GRAD.__set__(self, gradient)


def guard(weights: Iterable[Tensor | None], size: int) -> None:
    """Make `weights` stacked ones. Layers call this on every use, since a copy loses its hook."""
    hook = _hook_for(size)
    for weight in weights:
        if type(weight) is nn.Parameter:
            weight.__class__ = StackedWeight
        if weight is not None and weight.requires_grad:
            hooks = weight._backward_hooks
            if not (hooks and hook in hooks.values()):
                weight.register_hook(hook)


@functools.cache
def _hook_for(size: int) -> Callable[[Tensor], Tensor | None]:
    hook = functools.partial(own_gradient, size)
    unserializable_hook(hook)  # Or pickling a weight would warn.
    return hook
