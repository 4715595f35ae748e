"""Modules that fit a network to whichever spaces an environment has."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind.nn._encoder import is_bounded, is_vector
from rl_mind.nn._normalizer import RunningNormalizer
from rl_mind.nn._scaling import ActionScaler


class _Unchanged(nn.Identity):
    def update(self, inputs: Tensor) -> None:
        """There is nothing to learn."""


def build_normalizer(space: Any, enabled: bool = True) -> "RunningNormalizer | _Unchanged":
    """A `RunningNormalizer` for a space of vectors, or for the length of a vector.

    For any other space, or if not `enabled`, it is a module that changes nothing, and whose
    `update` does nothing.
    """
    if enabled and (isinstance(space, int) or is_vector(space)):
        return RunningNormalizer(space if isinstance(space, int) else space.shape)
    return _Unchanged()


class ActionDecoder(nn.Module):
    """Turns what a policy draws into the actions of any Discrete, multi-discrete or Box space.

    A choice is an action as it is. A vector `[..., width]` is clipped to `[-1, 1]` and scaled to
    the bounds of a Box, or only clipped to them if one of them is infinite.

    Args:
        action_space: One environment's space, as in `env.action_space`.

    Attributes:
        width: How many outputs the policy's network needs: the logits, or the means of a Box.
        choice_dims: How many dimensions the choices of one action have. For Discrete, that is 0.
    """

    exists: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, action_space: Any) -> None:
        super().__init__()
        self._is_box, self.choice_dims = hasattr(action_space, "low"), len(action_space.shape)
        self.scaler = ActionScaler(action_space, flat=True) if is_bounded(action_space) else None
        if self._is_box:
            self.width = math.prod(action_space.shape)
            constants = {x: torch.tensor(getattr(action_space, x)).float() for x in ("low", "high")}
        else:
            options = 2 if self.choice_dims else action_space.n  # MultiBinary has 2 in each place.
            counts = getattr(action_space, "nvec", np.full(action_space.shape, options))
            exists = torch.tensor(np.arange(counts.max()) < counts[..., None])
            self.width, constants = exists.numel(), {"exists": exists}
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, drawn: Tensor) -> Tensor:
        """The environment's actions `[N, ...]`."""
        if self.scaler is not None:
            action: Tensor = self.scaler(drawn.clamp(-1, 1))
            return action
        if self._is_box:
            return drawn.reshape(-1, *self.low.shape).clamp(self.low, self.high)
        return drawn

    def logits(self, outputs: Tensor) -> Tensor:
        """`outputs` `[..., width]` as `[..., *choices, options]`, with `-inf` beyond a choice's."""
        if not self.choice_dims:
            return outputs
        logits: Tensor = outputs.unflatten(-1, self.exists.shape)
        return logits.masked_fill(~self.exists, -torch.inf)

    def likeliest(self, outputs: Tensor) -> Tensor:
        """The environment's actions `[N, ...]` at the largest logits, or at the means."""
        return self.forward(outputs if self._is_box else self.logits(outputs).argmax(-1))
