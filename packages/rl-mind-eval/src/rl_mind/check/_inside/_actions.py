"""Stored continuous actions that are not those which the loss assumes."""

import torch
from torch.distributions import Normal

from .._findings import Place
from ._observer import Call, Observer, made_by


class StoredActions(Observer):
    """Clipped draws under a Gaussian's density, and a critic that is fed two scales."""

    calls = frozenset({"log_prob", "cat"})
    subject = "the stored actions"

    def __init__(self) -> None:
        super().__init__()
        self._lowest: dict[Place | None, float] = {}
        self._fed_a_tanh: set[Place | None] = set()

    def on_call(self, call: Call) -> None:
        if (
            self.body.discrete
            or not call.tensors
            or call.tensors[-1].shape[-1:] != (self.body.width,)
        ):
            return
        action = call.tensors[-1]
        if call.name == "log_prob":
            if isinstance(call.args[0], Normal) and call.result.grad_fn and not action.grad_fn:
                low, high = map(action.new_tensor, self.body.bounds)
                if ((action.abs() == 1) | (action == low) | (action == high)).any():
                    self.sighted("wrong-stored-action clipped", call.place, times=5)
        elif (
            len(call.tensors) == 2 and action.ndim == 2 and call.result.shape[-1] > self.body.width
        ):
            if made_by(action) == "Tanh":
                self._fed_a_tanh.add(call.place)
            elif not action.requires_grad and torch.is_grad_enabled():
                lowest = self._lowest.get(call.place, 0)
                self._lowest[call.place] = min(lowest, action.min().item())

    def conclude(self) -> None:
        # No exploration noise takes an action from [-1, 1] that far.
        too_low = min(max(-3, 0.97 * self.body.bounds[0].min()), -1.9)
        for place in self._fed_a_tanh:
            if (lowest := self._lowest.get(place, 0)) < too_low:
                self.sighted("wrong-stored-action scale", place, lowest=lowest)
