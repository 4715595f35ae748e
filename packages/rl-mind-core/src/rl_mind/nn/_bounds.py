"""The bounds of a box of actions, which rounding must not cross."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def exact_bound(bound: Tensor | ArrayLike) -> Tensor:
    """A copy of `bound` on the CPU, with all its digits: Python's floats are float64."""
    if isinstance(bound, Tensor):
        return bound.detach().to("cpu", copy=True)
    return torch.from_numpy(np.array(bound))


def inner_bounds(low: Tensor, high: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The least and greatest numbers of `dtype` in `[low, high]`; the nearest, if it has none."""
    near_low, near_high = low.to(dtype), high.to(dtype)
    if low.dtype == high.dtype == dtype:
        return near_low, near_high
    infinity = near_low.new_full((), torch.inf)
    first = torch.where(near_low < low, near_low.nextafter(infinity), near_low)
    last = torch.where(near_high > high, near_high.nextafter(-infinity), near_high)
    return torch.where(first <= last, first, near_low), torch.where(first <= last, last, near_high)


def rounded_inside(value: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """`value`, moved into `[low, high]`. That only undoes rounding, so its gradient is kept."""
    return value.detach().clamp(low, high) + (value - value.detach())
