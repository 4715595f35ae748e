"""PPO's ratio of the new policy's probability to the old one's."""

import torch
from torch import Tensor
from torch.distributions import Beta, Normal
from torch.optim import Optimizer

from .._findings import Place
from ._observer import Call, Observer, made_by, matrices, on_gradient


class Ratios(Observer):
    """A ratio is what an `exp` or a division gave, and is clamped to both sides of 1."""

    calls = frozenset({"clamp", "log_prob"})
    subject = "PPO's ratio"

    def __init__(self) -> None:
        super().__init__()
        self._unsummed: torch.Size | None = None
        self._has_clamped = self._has_stepped = self._minimises = False
        self._is_one: list[bool] = []
        self._place: Place | None = None
        self._first_weights: dict[Tensor, Tensor] = {}

    def on_call(self, call: Call) -> None:
        if call.name == "log_prob":
            is_unsummed = call.result.shape[1:] == (self.body.width,) != (1,)
            if isinstance(call.args[0], Normal | Beta) and is_unsummed:
                self._unsummed = call.result.shape
            return
        ratio, *bounds = *call.args, *call.kwargs.values()
        if len(bounds) != 2 or not all(isinstance(x, int | float) for x in bounds):
            return
        if made_by(ratio) not in ("Exp", "Div") or not 0 < min(bounds) < 1 < max(bounds) < 2:
            return
        if ratio.shape == self._unsummed:
            self.sighted("broadcast log-prob", call.place, times=3, shape=list(ratio.shape))
        if not self._first_weights:
            self._first_weights = {x: x.detach().clone() for x in matrices(ratio)}
        # Until the policy has moved away from the one that collected, 1 is right.
        if self._has_stepped:
            self._is_one.append(bool((ratio - 1).abs().max() < 1e-6))
        self._has_clamped, self._place = True, call.place
        self._follow_clip(ratio, min(bounds), max(bounds), call.place)

    def _follow_clip(self, ratio: Tensor, low: float, high: float, place: Place | None) -> None:
        """Beyond the clip, the loss may pull a ratio back, but never push it on."""
        beyond = (ratio.detach() > high).float() - (ratio.detach() < low).float()

        def look(gradient: Tensor) -> None:
            if self._minimises and (gradient * beyond < 0).any():
                self.sighted("wrong-clip", place, times=3)

        on_gradient(ratio, look)

    def before_step(self, optimizer: Optimizer) -> None:
        self._has_stepped = self._has_clamped
        self._minimises = not optimizer.defaults.get("maximize")

    def on_env_step(self) -> None:
        self._has_clamped = self._has_stepped = False

    def conclude(self) -> None:
        has_moved = any((x - first).abs().max() > 1e-3 for x, first in self._first_weights.items())
        if len(self._is_one) >= 5 and all(self._is_one) and has_moved:
            self.sighted("ratio-always-one", self._place, updates=len(self._is_one))
