"""Uniformly random actions, among all or among the legal ones.

Spaces are read by their attributes: core needs no Gymnasium.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_mind.core import Action, Actor, make_struct
from rl_mind.core._keyed import tuple_key
from rl_mind.core._tree import count_rows, map_tensors, named_tensors
from rl_mind.nn._scaling import exact_bound, inner_bounds

Mask = Callable[[Any], Tensor]
"""From observations to `[B, n_actions]`, true or non-zero where an action is legal."""


class RandomActor(Actor[Action]):
    """Draws actions uniformly with torch's generator, for warm-ups and baselines.

    Args:
        action_space: One environment's space, as in `env.action_space`.
        actor: If given, `act` passes through to it. Otherwise `act` is random too.
        mask: For a Discrete space: gives the legal actions `[B, n_actions]` of observations.
    """

    _mask: Mask | None = None  # For older pickles.

    def __init__(
        self, action_space: Any, actor: Actor | None = None, *, mask: Mask | None = None
    ) -> None:
        super().__init__()
        _draw(action_space, 0)  # Refuses an unfit space now, and consumes no random number.
        if mask is not None and (not hasattr(action_space, "n") or action_space.shape):
            raise TypeError(f"a mask needs a Discrete action_space, got {action_space}")
        self.action_space = action_space
        self._mask = check_mask(mask)
        self.actor = actor

    def forward(self, obs: Any) -> Action:
        """Random actions `[B, ...]`, on the device of `obs`."""
        if self._mask is not None:
            shape = count_rows(obs), int(self.action_space.n)
            return Action(draw_legal(legal_actions(self._mask, obs, shape)))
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
    if hasattr(space, "nvec"):
        return _draw_integers(np.zeros_like(space.nvec), space.nvec - 1, count)
    if hasattr(space, "n"):  # Discrete, or MultiBinary when it has a shape.
        n_values = 2 if space.shape else int(space.n)
        return torch.randint(n_values, (count, *space.shape), device="cpu")
    if not hasattr(space, "low"):
        raise TypeError(f"action_space must be a space such as env.action_space, got {space!r}")
    if not (np.isfinite(space.low).all() and np.isfinite(space.high).all()):
        raise ValueError(f"cannot draw uniformly from the unbounded {space}: give a bounded Box")
    if space.dtype.kind != "f":
        return _draw_integers(space.low, space.high, count)
    low, high = exact_bound(space.low), exact_bound(space.high)
    dtype = torch.promote_types(torch.get_default_dtype(), torch.float32)
    uniform = torch.rand(count, *low.shape, dtype=dtype, device="cpu")
    # Halved, or the width of a box that spans the whole dtype would overflow.
    start, end = (bound.to(dtype).nan_to_num() / 2 for bound in (low, high))
    return (2 * torch.lerp(start, end, uniform)).clamp(*inner_bounds(low, high, dtype))


def _draw_integers(low: Any, high: Any, count: int) -> Tensor:
    first, last = (torch.tensor(bound, dtype=torch.long, device="cpu") for bound in (low, high))
    uniform = torch.rand(count, *first.shape, dtype=torch.float64, device="cpu")
    width = last - first + 1
    drawn = first + (uniform * width).long()
    if (width <= 0).any():  # It has overflowed.
        drawn = torch.where(width > 0, drawn, first.double().lerp(last.double(), uniform).long())
    return drawn.clamp(first, last)


def check_mask(mask: Mask | None) -> Mask | None:
    if mask is not None and not callable(mask):
        raise TypeError(
            f"mask must be a function of the observations, got {type(mask).__name__}. For Taxi, "
            "it is lambda obs: obs.info.action_mask"
        )
    return mask


def legal_actions(mask: Mask, obs: object, shape: tuple[int, ...]) -> Tensor:
    """The booleans `shape`. A row with no legal action, as at an episode's end, allows them all."""
    legal = mask(obs).bool()
    if legal.shape != shape:
        raise ValueError(f"mask must give the shape {list(shape)}, got {list(legal.shape)}")
    return legal | ~legal.any(-1, keepdim=True)


def draw_legal(legal: Tensor) -> Tensor:
    """For each row of `legal` `[..., n_actions]`, one of its true places, uniformly."""
    return torch.rand(legal.shape, device=legal.device).masked_fill(~legal, -1).argmax(-1)
