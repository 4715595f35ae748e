"""Continuous actions, between a network's units and an environment's."""

import torch
from torch import Tensor, nn


class ActionScaler(nn.Module):
    """Maps actions from `[-1, 1]` to the bounds of a Box. `unscale` maps them back.

    The bounds follow `.to()`. They belong to the environment, so they are not in the `state_dict`.

    Args:
        action_space: One copy's space, as in `env.action_space`.

    Attributes:
        low: `[action_dim]`, what -1 becomes.
        high: `[action_dim]`, what 1 becomes.
    """

    low: Tensor
    high: Tensor

    def __init__(self, action_space: object) -> None:
        super().__init__()
        for name in ("low", "high"):
            if not hasattr(action_space, name):
                raise TypeError(f"only a Box has bounds to scale actions to, got {action_space!r}")
            bound = torch.tensor(getattr(action_space, name), dtype=torch.get_default_dtype())
            self.register_buffer(name, bound, persistent=False)
        width = self.high - self.low
        if not (width.isfinite() & (width >= 0)).all():
            raise ValueError(
                f"actions cannot be scaled to {action_space}: it needs finite bounds, with "
                "low <= high. Give it some with gymnasium.wrappers.TransformAction."
            )

    def forward(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`. Nothing is clipped."""
        return torch.lerp(self.low, self.high, (action + 1) / 2)

    def unscale(self, action: Tensor) -> Tensor:
        """The environment's actions `[..., action_dim]`, in units where its bounds are -1 and 1."""
        width = (self.high - self.low).clamp(min=torch.finfo(self.low.dtype).tiny)  # It may be 0.
        return 2 * (action - self.low) / width - 1
