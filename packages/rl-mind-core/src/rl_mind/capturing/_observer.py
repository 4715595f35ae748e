"""Following a call, but not into the few functions that a replay really calls."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, ParamSpec

from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from rl_mind.capturing._guards import is_stock_optimizer
from rl_mind.capturing._reads import Reads

P = ParamSpec("P")

_OBSERVER: ContextVar["Observer | None"] = ContextVar("observer", default=None)


def always_called(function: Callable[P, None]) -> Callable[P, None]:
    """Have a replay really call `function`, which must only keep the tensors that it is given.

    It may be called several times in place of once, and no captured code may read what it keeps.
    """

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> None:
        if (observer := _OBSERVER.get()) is None:
            return function(*args, **kwargs)
        observer.begin_call(function, args, kwargs)
        try:
            return function(*args, **kwargs)
        finally:
            observer.reads.is_paused = False

    return wrapper


class Observer:
    """An optimiser's `step` is really called too, so that its learning rate is free to change."""

    def __init__(self, reads: Reads) -> None:
        self.reads = reads

    def run(self, call: Callable[[], Any]) -> Any:
        with self._observing():
            return call()

    def begin_call(self, function: Any, args: Any, kwargs: Any) -> None:
        self.reads.is_paused = True

    @contextlib.contextmanager
    def _observing(self) -> Iterator[None]:
        token, was_collecting = _OBSERVER.set(self), gc.isenabled()
        gc.disable()  # Or the finalisers of unrelated objects would be followed too.
        try:
            with (
                register_optimizer_step_pre_hook(self._before_step),
                register_optimizer_step_post_hook(self._after_step),
                self.reads.following(),
            ):
                yield
        finally:
            _OBSERVER.reset(token)
            if was_collecting:
                gc.enable()

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if _OBSERVER.get() is self and is_stock_optimizer(optimizer):
            if any(x is not None for x in (*args[1:], *kwargs.values())):
                self.reads.refuse("gives a closure to an optimiser")
            # Without the wrapper that calls hooks, since a replay runs only when there are none.
            self.begin_call(vars(type(optimizer).step)["__wrapped__"], (optimizer,), {})

    def _after_step(self, *_: object) -> None:
        if _OBSERVER.get() is self:
            self.reads.is_paused = False
