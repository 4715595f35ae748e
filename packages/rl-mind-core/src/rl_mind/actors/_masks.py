"""Drawing among the legal actions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Mask = Callable[[Any], Tensor]
"""From observations to `[B, n_actions]`, true or non-zero where an action is legal."""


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
