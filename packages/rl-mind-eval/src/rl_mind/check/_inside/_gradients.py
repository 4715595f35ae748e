"""Gradients that reach an optimiser's step, though they should not."""

from collections import Counter

from torch import Tensor
from torch.autograd.graph import Node
from torch.optim import Optimizer

from .._findings import Place
from ._observer import Call, Observer, graph, here, matrices, weights_of


class Gradients(Observer):
    """A gradient is harmless if it is cleared in time, so each is followed until a step uses it."""

    calls = frozenset({"mul", "log_prob"})
    subject = "gradients"

    def __init__(self) -> None:
        super().__init__()
        # By weight: the gradient that a step has used, and the backward passes until then.
        self._used: dict[Tensor, tuple[Tensor | None, int]] = {}
        self._leaked: dict[Tensor, Place | None] = {}
        self._log_probs: set[Node] = set()
        self._looks: Counter[Place | None] = Counter()
        self._backward_passes = 0

    def on_call(self, call: Call) -> None:
        if not getattr(call.result, "grad_fn", None):
            return
        if call.name == "log_prob":
            self._log_probs.add(call.result.grad_fn)
        elif len(call.tensors) == 2 and all(x.grad_fn for x in call.tensors):
            self._looks[call.place] += 1
            if self._looks[call.place] <= 20:  # Walking the graph of a recurrent network is slow.
                self._look_at_product(call, 0)
                self._look_at_product(call, 1)

    def _look_at_product(self, call: Call, side: int) -> None:
        """Is one factor a log-probability, and the one on `side` the output of another network?"""
        weight, score, place = call.tensors[side], call.tensors[1 - side], call.place
        logs = ("LogSoftmaxBackward", "LogBackward")
        is_log_prob = any(x.name().startswith(logs) or x in self._log_probs for x in graph(score))
        if is_log_prob and (critic := matrices(weight) - matrices(score)):

            def leak(gradients: tuple[Tensor | None, ...], _: object) -> None:
                if gradients[side] is not None:
                    self._leaked.update(dict.fromkeys(critic, place))

            call.result.grad_fn.register_hook(leak)

    def before_backward(self, losses: list[Tensor]) -> None:
        self._backward_passes += 1
        self._log_probs.clear()
        self._used = {x: used for x, used in self._used.items() if _has_gradient(x)}
        self._leaked = {x: place for x, place in self._leaked.items() if _has_gradient(x)}

    def before_step(self, optimizer: Optimizer) -> None:
        weights = [x for x in weights_of(optimizer) if _has_gradient(x)]
        if any(self._is_stale(x) for x in weights):
            self.sighted("stale-gradients", here(), times=3)
        elif places := [self._leaked[x] for x in weights if x in self._leaked]:
            self.sighted("advantage-not-detached", places[0])
        for weight in weights:
            self._used[weight] = weight.grad, self._backward_passes

    def _is_stale(self, weight: Tensor) -> bool:
        gradient, passes = self._used.get(weight, (None, 0))
        # Two optimisers may share a layer, and both use the gradient of one backward pass.
        return gradient is weight.grad and passes < self._backward_passes


def _has_gradient(weight: Tensor) -> bool:
    return weight.grad is not None and bool(weight.grad.any())
