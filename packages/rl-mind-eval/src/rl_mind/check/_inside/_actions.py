"""Stored continuous actions that are not those which the loss assumes."""

import torch
from torch.distributions import Normal

from .._findings import Place
from .._tasks import Match
from ._observer import Call, Observer, made_by
from ._shapes import ACTIONS


class StoredActions(Observer):
    """Clipped draws under a Gaussian's density, and a critic that is fed two scales."""

    calls = frozenset({"log_prob", "cat"})
    subject = "the stored actions"

    def __init__(self) -> None:
        super().__init__()
        self._lowest: dict[Place | None, float] = {}
        self._fed_a_tanh: set[Place | None] = set()

    def on_call(self, call: Call) -> None:
        if not call.tensors or call.tensors[-1].shape[-1:] != (ACTIONS,):
            return
        action = call.tensors[-1]
        if call.name == "log_prob":
            if isinstance(call.args[0], Normal) and call.result.grad_fn and not action.grad_fn:
                low, high = action.new_tensor(Match.low), action.new_tensor(Match.high)
                if ((action.abs() == 1) | (action == low) | (action == high)).any():
                    self.sighted("wrong-stored-action clipped", call.place, times=5)
        elif len(call.tensors) == 2 and action.ndim == 2 and call.result.shape[-1] > ACTIONS:
            if made_by(action) == "Tanh":
                self._fed_a_tanh.add(call.place)
            elif not action.requires_grad and torch.is_grad_enabled():
                lowest = self._lowest.get(call.place, 0)
                self._lowest[call.place] = min(lowest, action.min().item())

    def conclude(self) -> None:
        for place in self._fed_a_tanh:
            # No exploration noise takes an action from [-1, 1] that far.
            if (lowest := self._lowest.get(place, 0)) < -3:
                self.sighted("wrong-stored-action scale", place, lowest=lowest)
