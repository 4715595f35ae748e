"""Target networks that do not lag behind, or never follow."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .._findings import Place
from ._observer import PRODUCTS, Call, Observer, weights_of


@dataclass
class Layer:
    """A weight matrix that the program uses.

    Attributes:
        first: Its value when it was first used.
        latest: Its value when it was last used.
        place: Where it was last used.
        changes: How often it differed from one use to the next.
        stride: The sum of those differences.
        uses: How often it met a batch since its twin was first trained.
        lag: The furthest that it then lay from its twin.
        gap: The furthest that it lay from its twin after a change, as a share of that change.
        twin: The trained matrix that it began as a copy of.
    """

    first: Tensor
    latest: Tensor
    place: Place | None
    changes: int = 0
    stride: float = 0.0
    uses: int = 0
    lag: float = 0.0
    gap: float = 0.0
    twin: Tensor | None = None


class Targets(Observer):
    """A target is a matrix that no optimiser holds, and that began as a copy of one that does."""

    calls = frozenset({"copy", "lerp", "add", "log_prob", *PRODUCTS})
    subject = "the target networks"

    def __init__(self) -> None:
        super().__init__()
        self._layers: dict[Tensor, Layer] = {}
        self._trained: dict[int, Tensor] = {}  # By address, which `weight.data` shares.
        self._writes: Counter[Tensor] = Counter()
        self._is_on_policy = False

    def on_call(self, call: Call) -> None:
        if call.name == "log_prob":
            # PPO may act with a copy of its policy, which it keeps up to date.
            self._is_on_policy |= call.result.requires_grad and not call.tensors[0].requires_grad
        elif call.name in PRODUCTS:
            for weight in call.tensors:
                if isinstance(weight, nn.Parameter) and weight.ndim > 1:
                    self._look_at_use(weight, call)
        elif call.in_place and len(call.tensors) > 1:
            self._look_at_write(call)

    def _look_at_use(self, weight: Tensor, call: Call) -> None:
        if weight not in self._layers:
            if len(self._layers) < 100:
                value = weight.detach().clone()
                self._layers[weight] = Layer(value, value, call.place)
            return
        if call.result.numel() < 16 * call.result.shape[-1]:  # It is acting, not learning.
            return
        layer, value = self._layers[weight], weight.detach()
        if moved := torch.dist(value, layer.latest).item():
            layer.latest, layer.changes = value.clone(), layer.changes + 1
            layer.stride += moved
        if layer.twin is not None:
            layer.uses += 1
            lag = torch.dist(value, layer.twin.detach()).item()
            layer.lag, layer.gap = max(layer.lag, lag), max(layer.gap, moved and lag / moved)

    def _look_at_write(self, call: Call) -> None:
        """Is a trained matrix being blended with itself, or with its target?"""
        target, source = call.tensors[0], call.tensors[len(call.tensors) // 2]
        weight = self._trained.get(target.data_ptr())
        if weight is None or source.shape != weight.shape or call.kwargs.get("alpha", 1) < 0:
            return
        # An update by hand, with weight decay or noise, is unlike the weights.
        if torch.cosine_similarity(source.detach().flatten(), weight.detach().flatten(), 0) < 0.5:
            return
        self._writes[weight] += 1
        copies = [layer for layer in self._layers.values() if layer.twin is weight]
        if self._writes[weight] < 3:
            return
        if copies and all(layer.uses and not layer.changes for layer in copies):
            self.sighted("no-bootstrap backwards", call.place)
        elif not copies and _is_parallel(source.detach(), weight.detach()):
            self.sighted("target-not-delayed same", call.place, times=10)

    def before_step(self, optimizer: Optimizer) -> None:
        for weight in weights_of(optimizer):
            if weight in self._layers and weight.data_ptr() not in self._trained:
                self._trained[weight.data_ptr()] = weight
        for weight in self._trained.values():
            first = self._layers[weight].first
            for other, layer in self._layers.items():
                if layer.twin is None and other.data_ptr() not in self._trained:
                    layer.twin = weight if torch.equal(layer.first, first) else None

    def conclude(self) -> None:
        targets = [
            (layer, self._layers[layer.twin])
            for weight, layer in self._layers.items()
            if layer.twin is not None
            and layer.uses >= 20
            and weight.data_ptr() not in self._trained
        ]
        targets = [(target, twin) for target, twin in targets if twin.changes >= 20]
        if not targets or self._is_on_policy:
            return
        frozen = [target for target, _ in targets if not target.changes]
        if frozen and any(target.changes >= 10 for target, _ in targets):
            self.sighted("no-bootstrap one", frozen[0].place)
        # An actor's copy may be for acting. A layer that takes a state and an action is a critic's.
        targets = [
            x for x in targets if self.body.size + self.body.width in x[0].first.shape
        ] or targets
        # In units of one update.
        lag = max(target.lag * twin.changes / twin.stride for target, twin in targets)
        is_swapped = all(0 < target.gap < 0.1 and target.changes >= 10 for target, _ in targets)
        if lag < 1 or is_swapped:
            self.sighted("target-not-delayed", targets[0][0].place)


def _is_parallel(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first / first.norm(), second / second.norm(), atol=1e-6)
