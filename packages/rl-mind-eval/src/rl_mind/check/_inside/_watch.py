"""Showing a program's torch calls, backward passes and optimiser steps to the observers."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode

from .._probe import Probe
from .._report import Finding
from ._actions import StoredActions
from ._entropy import Entropy, Squashing
from ._gradients import Gradients
from ._observer import Call, Observer, distributions_shown, plain_name, tensors_in
from ._ratios import Ratios
from ._shapes import Shapes
from ._targets import Targets

ENOUGH_UPDATES = 120
_DRAWS = {"softmax", "log_softmax", "multinomial", "log_prob", "gumbel_softmax", "sigmoid"}


class Round(NamedTuple):
    """How much had happened when a program turned from collecting to learning."""

    steps: int
    updates: int
    calls: int


class Watch(TorchFunctionMode):
    """Watches one short run on `Match`.

    Attributes:
        steps: How many the environments have taken in this process.
        rounds: One for each time that the program began to learn after stepping.
        draws_actions: Whether the policy seems to be a distribution.
        blind_to: The subjects of observers that could not follow this program.
    """

    def __init__(self) -> None:
        self.rounds: list[Round] = []
        self.draws_actions = False
        self.blind_to: list[str] = []
        kinds = Shapes, Gradients, Squashing, Entropy, Ratios, StoredActions, Targets
        self._observers: list[Observer] = [kind() for kind in kinds]
        self._wanted = _DRAWS.union(*(kind.calls for kind in kinds))
        self.steps = self._updates = self._calls = 0
        self._is_observing = self._is_stepping = self._uses_backward = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        backward = torch.autograd.backward

        def watched_backward(tensors: Any, *args: Any, **kwargs: Any) -> None:
            self._uses_backward = True
            self._count_update()
            self._tell(self._observers, lambda x: x.before_backward(tensors_in([tensors])))
            with self._unobserved():
                backward(tensors, *args, **kwargs)

        with contextlib.ExitStack() as stack:
            stack.enter_context(mock.patch.object(torch.autograd, "backward", watched_backward))
            stack.enter_context(register_optimizer_step_pre_hook(self._before_step))
            stack.enter_context(register_optimizer_step_post_hook(self._after_step))
            stack.enter_context(distributions_shown(self._called))
            stack.enter_context(self)
            yield

    def on_env_step(self, env: Probe) -> None:
        self.steps += 1
        self._tell(self._observers, lambda x: x.on_env_step())

    def has_seen_enough(self, rounds: int) -> bool:
        """Whether there were many updates in at least `rounds` rounds, or some in many steps."""
        if len(self.rounds) > 3 and self.steps - self.rounds[0].steps > 4096:
            return True
        return len(self.rounds) >= rounds and self._updates >= ENOUGH_UPDATES

    @property
    def has_seen_some(self) -> bool:
        """Whether there were enough updates to judge by."""
        return len(self.rounds) > 1 and self._updates >= 20

    def findings(self) -> list[Finding]:
        """Call once, after the run. Each name comes once."""
        self._tell(self._observers, lambda x: x.conclude())
        found = [each for observer in self._observers for each in observer.found.values()]
        return list({each.name: each for each in reversed(found)}.values())[::-1]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._is_observing:
            return func(*args, **kwargs)
        name, in_place = plain_name(getattr(func, "__name__", ""))
        self._calls += name != "get"  # An attribute, such as `shape`, costs next to nothing.
        if self._is_stepping:
            return func(*args, **kwargs)
        try:
            result = func(*args, **kwargs)
        except RuntimeError as error:
            call = Call(name, args, kwargs, error, in_place)
            self._tell(self._observers, lambda x: x.on_error(call))
            raise
        if name in self._wanted:
            self._called(Call(name, args, kwargs, result, in_place))
        return result

    def _called(self, call: Call) -> None:
        self.draws_actions |= call.name in _DRAWS
        if wanting := [x for x in self._observers if call.name in x.calls]:
            self._tell(wanting, lambda x: x.on_call(call))

    def _count_update(self) -> None:
        if not self.rounds or self.rounds[-1].steps != self.steps:
            self.rounds.append(Round(self.steps, self._updates, self._calls))
        self._updates += 1

    def _before_step(self, optimizer: Optimizer, *_: object) -> None:
        if not self._uses_backward:  # The gradients come from `torch.autograd.grad`.
            self._count_update()
        self._tell(self._observers, lambda x: x.before_step(optimizer))
        self._is_stepping = True

    def _after_step(self, *_: object) -> None:
        self._is_stepping = False

    @contextlib.contextmanager
    def _unobserved(self) -> Iterator[None]:
        before, self._is_observing = self._is_observing, True
        try:
            yield
        finally:
            self._is_observing = before

    def _tell(self, observers: Iterable[Observer], tell: Callable[[Observer], None]) -> None:
        with self._unobserved():
            for observer in observers:
                try:
                    if observer.subject not in self.blind_to:
                        tell(observer)
                except Exception:  # Unusual tensors, such as vmap's, are no bug of the program.
                    self.blind_to.append(observer.subject)
