"""Uniformly random actions. Spaces are read by their attributes: core needs no Gymnasium."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_mind.core import Action, Actor, make_struct
from rl_mind.core._keyed import tuple_key
from rl_mind.core._tree import count_rows, map_tensors, named_tensors


class RandomActor(Actor[Action]):
    """Draws actions uniformly with torch's generator, for warm-ups and baselines.

    Args:
        action_space: One copy's space, as in `env.action_space`.
        actor: If given, `act` passes through to it. Otherwise `act` is random too.
    """

    def __init__(self, action_space: object, actor: Actor | None = None) -> None:
        super().__init__()
        _draw(action_space, 0)  # Refuses an unfit space now, and consumes no random number.
        self.action_space = action_space
        self.actor = actor

    def forward(self, obs: Any) -> Action:
        """Random actions `[B, ...]`, on the device of `obs`."""
        device = named_tensors(obs)[0][1].device
        value = _draw(self.action_space, count_rows(obs))
        return Action(map_tensors(lambda tensor: tensor.to(device), value))

    def act(self, obs: Any) -> Tensor:
        """The wrapped actor's evaluation actions, or random ones if there is none."""
        return super().act(obs) if self.actor is None else self.actor.act(obs)


def _draw(space: Any, count: int) -> Any:
    if hasattr(space, "spaces"):
        parts = space.spaces
        if not isinstance(parts, Mapping):
            parts = {tuple_key(position): part for position, part in enumerate(parts)}
        return make_struct({key: _draw(part, count) for key, part in parts.items()})
    if hasattr(space, "n"):  # Discrete, or MultiBinary when it has a shape.
        return torch.randint(2 if space.shape else int(space.n), (count, *space.shape))
    if hasattr(space, "nvec"):
        return _draw_integers(np.zeros_like(space.nvec), space.nvec - 1, count)
    if not hasattr(space, "low"):
        raise TypeError(f"action_space must be a space such as env.action_space, got {space!r}")
    if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
        raise ValueError(f"cannot draw uniformly from the unbounded {space}: give a bounded Box")
    if space.dtype.kind != "f":
        return _draw_integers(space.low, space.high, count)
    low, high = (torch.tensor(bound, dtype=torch.float32) for bound in (space.low, space.high))
    return torch.lerp(low, high, torch.rand(count, *space.shape))


def _draw_integers(low: Any, high: Any, count: int) -> Tensor:
    first, last = (torch.tensor(bound, dtype=torch.long) for bound in (low, high))
    uniform = torch.rand(count, *first.shape, dtype=torch.float64)
    return first + (uniform * (last - first + 1)).long()
