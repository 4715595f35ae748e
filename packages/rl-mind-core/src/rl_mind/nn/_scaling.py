"""Continuous actions, between a network's units and an environment's."""

import torch
from torch import Tensor, nn

from rl_mind.nn._bounds import exact_bound, inner_bounds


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
        if self._reshapes:
            action = action.reshape(action.shape[:-1] + self.low.shape)
        return torch.lerp(self.low, self.high, (action.to(self.low.dtype) + 1) / 2)

    def unscale(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`, in units where its bounds are -1 and 1."""
        width = (self.high - self.low).clamp(min=torch.finfo(self.low.dtype).tiny)  # It may be 0.
        unit = 2 * (action - self.low) / width - 1
        if self._reshapes:
            return unit.reshape(*unit.shape[: unit.ndim - self.low.ndim], self.low.numel())
        return unit
