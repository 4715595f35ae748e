"""Continuous actions, between a network's units and an environment's."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from rl_mind.nn._bounds import exact_bound, inner_bounds, rounded_inside


class ActionScaler(nn.Module):
    """Maps actions from `[-1, 1]` to the bounds of a Box. `unscale` maps them back.

    The bounds follow `.to()`. They belong to the environment, so they are not in the `state_dict`.
    Where their dtype cannot hold them exactly, they are rounded towards the inside of the Box.

    Args:
        action_space: One copy's space, as in `env.action_space`.

    Attributes:
        low: `[action_dim]`, what -1 becomes.
        high: `[action_dim]`, what 1 becomes.
    """

    low: Tensor
    high: Tensor
    _ends: Tensor  # `[2, action_dim]`, the nearest numbers to the bounds, which set the scale.

    def __init__(self, action_space: object) -> None:
        super().__init__()
        if not (hasattr(action_space, "low") and hasattr(action_space, "high")):
            raise TypeError(f"only a Box has bounds to scale actions to, got {action_space!r}")
        exact = exact_bound(action_space.low), exact_bound(action_space.high)
        ends = torch.stack(torch.broadcast_tensors(*exact)).to(torch.get_default_dtype())  # type: ignore[no-untyped-call]
        width = ends[1] - ends[0]
        if not (width.isfinite() & (width >= 0)).all():
            raise ValueError(
                f"actions cannot be scaled to {action_space}: it needs finite bounds, with "
                "low <= high. Give it some with gymnasium.wrappers.TransformAction."
            )
        low, high = inner_bounds(*exact, ends.dtype)
        self._rounded = bool(((low != ends[0]) | (high != ends[1])).any())
        for name, bound in (("low", low), ("high", high), ("_ends", ends)):
            self.register_buffer(name, bound.to(torch.get_default_device()), persistent=False)

    def forward(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`. Nothing is clipped."""
        start, end = self._scale()
        if action.dtype != start.dtype:  # As under autocast; `lerp` does not promote.
            dtype = torch.promote_types(action.dtype, start.dtype)
            start, end, action = start.to(dtype), end.to(dtype), action.to(dtype)
        scaled = torch.lerp(start, end, (action + 1) / 2)
        if not self._rounded:
            return scaled
        return torch.where(action.abs() <= 1, rounded_inside(scaled, self.low, self.high), scaled)

    def unscale(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`, in units where its bounds are -1 and 1."""
        start, end = self._scale()
        width = (end - start).clamp(min=torch.finfo(start.dtype).tiny)  # It may be 0.
        return 2 * (action - start) / width - 1

    def _scale(self) -> tuple[Tensor, Tensor]:
        return (self._ends[0], self._ends[1]) if self._rounded else (self.low, self.high)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """What `.to()` and `.half()` call. They would round the bounds to the nearest."""
        low, high = self.low, self.high
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if self.low.dtype.itemsize < low.dtype.itemsize:
            inner = inner_bounds(low, high, self.low.dtype)
            self.low, self.high = (bound.to(self.low.device) for bound in inner)
            self._rounded = True
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_rounded" not in state:  # Pickled by version 1.0.0.
            self._rounded = False
            self.register_buffer("_ends", torch.stack([self.low, self.high]), persistent=False)
