"""The entropy's part in a loss, read from gradients, so that it may be written in any way."""

import contextlib
from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor
from torch.distributions import Normal
from torch.optim import Optimizer

from .._findings import Place
from ._observer import Call, Observer, graph, made_by, on_gradient

_PRODUCT_NODES = ("Addmm", "Mm", "Bmm", "Baddbmm", "Mv", "Linear")


class Entropy(Observer):
    """The sign of an entropy bonus, and a reparametrised draw where none belongs."""

    calls = frozenset({"entropy", "log_prob", "mul"})
    subject = "the entropy bonus"

    def __init__(self) -> None:
        super().__init__()
        # How much the loss rises with the entropy, at each backward pass.
        self._slopes: dict[Place | None, list[float]] = defaultdict(list)
        self._mean_moved: dict[Place | None, list[bool]] = defaultdict(list)
        self._minimises = False

    def on_call(self, call: Call) -> None:
        if not getattr(call.result, "grad_fn", None):
            return
        if call.name == "entropy":
            self._follow(call, 1)
        elif call.name == "mul":
            if _is_p_log_p(call.tensors, self.body.width):
                self._follow(call, -1)
        elif isinstance(call.args[0], Normal) and call.tensors[0].requires_grad:
            self._follow(call, -1)
            self._follow_mean(call)

    def _follow(self, call: Call, sign: int) -> None:
        slopes = self._slopes[call.place]
        on_gradient(call.result, lambda grad: slopes.append(sign * grad.sum().item()))

    def _follow_mean(self, call: Call) -> None:
        """The density of `mean + std * noise` does not depend on the mean."""
        mean, moved = call.args[0].loc, self._mean_moved[call.place]
        pulls: list[float] = []

        def compare(grad: Tensor) -> None:
            if pulls and (pull := pulls.pop()):
                moved.append(grad.abs().max().item() > 1e-4 * pull)

        if mean.grad_fn:
            on_gradient(call.result, lambda grad: pulls.append(grad.abs().max().item()))
            on_gradient(mean, compare)

    def before_step(self, optimizer: Optimizer) -> None:
        # Without an optimiser that minimises, the "loss" may well be an objective.
        self._minimises = not optimizer.defaults.get("maximize")

    def conclude(self) -> None:
        for place, moved in self._mean_moved.items():
            if len(moved) >= 5 and not any(moved):
                self.sighted("not-trained rsample", place)
                return
        slopes = [slope for each in self._slopes.values() for slope in each if slope]
        # All of them, since a penalty at one place may only offset a bonus at another.
        if self._minimises and len(slopes) >= 5 and min(slopes) > 0:
            self.sighted("wrong-sign entropy", next(x for x in self._slopes if self._slopes[x]))


def _is_p_log_p(factors: list[Tensor], actions: int) -> bool:
    if len(factors) != 2 or factors[0].shape != factors[1].shape:
        return False
    if factors[0].shape[-1:] != (actions,) or not all(x.requires_grad for x in factors):
        return False
    log_p, p = sorted((x.detach() for x in factors), key=lambda x: x.sum().item())
    return torch.allclose(log_p.exp(), p, atol=1e-4)


class Squashed(NamedTuple):
    """`tanh(mean + std * noise)`."""

    mean: Tensor
    action: Tensor
    place: Place | None


class Squashing(Observer):
    """SAC's correction of the density for its tanh.

    With the critics cut out of the actor's loss, what is left is `α log π`. For fixed noise, only
    the correction depends on the mean, and its slope is `2 α tanh(u)`.
    """

    calls = frozenset({"add", "addcmul", "tanh", "log_prob"})
    subject = "the tanh correction"

    def __init__(self) -> None:
        super().__init__()
        self._draws: dict[Tensor, Tensor] = {}
        self._squashed: list[Squashed] = []
        self._has_density = False
        self._pulls: list[float] = []
        self._looks = 0

    def on_call(self, call: Call) -> None:
        result = call.result
        if self._looks >= 5 or not getattr(result, "grad_fn", None) or result.ndim < 2:
            return
        if self.body.discrete or result.shape[-1] != self.body.width:
            return
        if call.name == "log_prob":
            if call.tensors[0] in self._draws:
                self._has_density = True
                on_gradient(result, lambda grad: self._pulls.append(grad.sum().item()))
        elif call.name == "tanh":
            if (mean := self._draws.get(call.tensors[0])) is not None:
                self._squashed.append(Squashed(mean, result, call.place))
        elif call.name == "addcmul":
            self._draws[result] = call.tensors[0]
        elif len(call.tensors) == 2:
            means = [x for x in call.tensors if made_by(x) != "Mul"]
            if len(means) == 1 and means[0].grad_fn and means[0].shape == result.shape:
                self._draws[result] = means[0]

    def before_backward(self, losses: list[Tensor]) -> None:
        if not self._squashed:
            return
        nodes = set(graph(*losses))
        for squashed in [x for x in self._squashed if x.action.grad_fn in nodes][:1]:
            self._looks += 1
            with contextlib.ExitStack() as stack:
                for node in nodes - set(graph(squashed.mean)):
                    if node.name().startswith(_PRODUCT_NODES):
                        stack.enter_context(node.register_hook(_block))
                totals = [loss.sum() for loss in losses]
                (slope,) = torch.autograd.grad(totals, squashed.mean, retain_graph=True)
            self._judge(slope, squashed)
        self._squashed = [x for x in self._squashed[-8:] if x.action.grad_fn not in nodes]

    def _judge(self, slope: Tensor, squashed: Squashed) -> None:
        action, slope = squashed.action.detach().flatten(0, -2), slope.flatten(0, -2)
        # Near 0 the ratio is ill-defined, and near the bounds a small constant in the log matters.
        rows = ((action.abs() > 0.05) & (action.abs() < 0.98)).all(-1)
        weight = (slope / action)[rows]  # 2α over the batch's size, if all is well.
        if len(weight) < 8 or not weight.isfinite().all():
            return
        if weight.abs().max() < 1e-7:
            if self._has_density:
                self.sighted("wrong-tanh-correction missing", squashed.place, times=3)
            return
        # Compared within rows if possible, since prioritised replay weighs them unequally.
        pairs = weight[:, :2] if self.body.width > 1 else torch.cat([weight[1:], weight[:-1]], 1)
        gap = (pairs.diff().abs()[:, 0] / pairs.abs().sum(-1)).nanmedian().item()
        if gap > 0.05:
            self.sighted("wrong-tanh-correction", squashed.place, gap=2 * gap)
        elif (weight < 0).all():
            is_density_right = self._pulls and min(self._pulls) > 0
            key = "wrong-tanh-correction sign" if is_density_right else "wrong-sign squashed"
            self.sighted(key, squashed.place, times=3)


def _block(gradients: tuple[Tensor | None, ...], _: object) -> tuple[Tensor | None, ...]:
    return tuple(None if x is None else torch.zeros_like(x) for x in gradients)
