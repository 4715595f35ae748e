"""Scaling continuous actions to the bounds of a box, which rounding must not cross."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn


class ActionScaler(nn.Module):
    """Maps actions from `[-1, 1]` to the bounds of a Box. `unscale` maps them back.

    The bounds follow `.to()`. They belong to the environment, so they are not in the `state_dict`.
    Where the default dtype cannot hold them exactly, they are rounded inwards.

    Args:
        action_space: One environment's space, as in `env.action_space`.
        flat: The network's actions are vectors `[..., action_dim]`, whatever the Box's shape.

    Attributes:
        low: `[action_dim]`, what -1 becomes.
        high: `[action_dim]`, what 1 becomes.
    """

    low: Tensor
    high: Tensor
    _reshapes = False  # For older pickles.

    def __init__(self, action_space: object, *, flat: bool = False) -> None:
        super().__init__()
        if not (hasattr(action_space, "low") and hasattr(action_space, "high")):
            raise TypeError(f"only a Box has bounds to scale actions to, got {action_space!r}")
        exact = exact_bound(action_space.low), exact_bound(action_space.high)
        low, high = inner_bounds(*exact, torch.get_default_dtype())
        width = high - low
        if not (width.isfinite() & (width >= 0)).all():
            raise ValueError(
                f"actions cannot be scaled to {action_space}: it needs finite bounds, with "
                "low <= high. Give it some with gymnasium.wrappers.TransformAction."
            )
        for name, bound in (("low", low), ("high", high)):  # On the default device.
            self.register_buffer(name, torch.empty(bound.shape).copy_(bound), persistent=False)
        self._reshapes = flat and low.ndim != 1

    def forward(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`. Nothing is clipped."""
        low = self.low
        if self._reshapes:
            action = action.reshape(action.shape[:-1] + low.shape)
        return torch.lerp(low, self.high, (action.to(dtype=low.dtype) + 1) / 2)

    def unscale(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`, in units where its bounds are -1 and 1."""
        low = self.low
        width = (self.high - low).clamp(min=torch.finfo(low.dtype).tiny)  # It may be 0.
        unit = 2 * (action - low) / width - 1
        if self._reshapes:
            return unit.reshape(*unit.shape[: unit.ndim - low.ndim], low.numel())
        return unit


def exact_bound(bound: Tensor | ArrayLike) -> Tensor:
    """A copy of `bound` on the CPU, with all its digits: Python's floats are float64."""
    if isinstance(bound, Tensor):
        return bound.detach().to("cpu", copy=True)
    return torch.from_numpy(np.array(bound))


def inner_bounds(low: Tensor, high: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The least and greatest numbers of `dtype` in `[low, high]`; the nearest, if it has none."""
    if low.dtype == high.dtype == dtype:
        return low, high
    near_low, near_high = low.to(dtype), high.to(dtype)
    infinity = near_low.new_full((), torch.inf)
    first = torch.where(near_low < low, near_low.nextafter(infinity), near_low)
    last = torch.where(near_high > high, near_high.nextafter(-infinity), near_high)
    return torch.where(first <= last, first, near_low), torch.where(first <= last, last, near_high)


def rounded_inside(value: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """`value`, moved into `[low, high]`. That only undoes rounding, so its gradient is kept."""
    return value.detach().clamp(low, high) + (value - value.detach())
