"""Scaling rewards by the spread of the returns."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rl_mind.core._checks import number_between
from rl_mind.core._members import refuse_members
from rl_mind.nn._normalizer import RunningNormalizer


class RewardNormalizer(nn.Module):
    """Divides rewards by the standard deviation of the discounted returns that `update` has seen.

    A critic's targets are then of order 1 on any task. No mean is subtracted, since that would
    change whether it pays to end an episode. Name it in the checkpoint, like any module.

    Args:
        gamma: The learner's discount.
        clip: The largest absolute output. With one, all rewards beyond it look alike.
    """

    def __init__(self, gamma: float, *, clip: float | None = None) -> None:
        super().__init__()
        self.gamma = number_between("gamma", gamma, 0, 1)
        self.clip = math.inf if clip is None else number_between("clip", clip, 0)
        self.statistics = RunningNormalizer((), clip=None)
        self._returns: Tensor | None = None  # `[B]`, of the episodes under way.

    def forward(self, reward: Tensor) -> Tensor:
        """The scaled `reward`, of any shape. Until the returns have varied, its scale is 1."""
        var = self.statistics.var  # `[]`, or `[S]` in a stack, whose members take turns.
        floor = (self.statistics.mean / 100).square()  # For returns that hardly vary.
        scale = torch.where(var > 0, var.maximum(floor), 1).rsqrt()
        scaled = reward.to(var.device).reshape(-1, *var.shape) * scale
        dtype = reward.dtype if reward.is_floating_point() else torch.get_default_dtype()
        return scaled.clamp(-self.clip, self.clip).reshape(reward.shape).to(dtype).to(reward.device)

    @torch.no_grad()
    def update(self, reward: Tensor, done: Tensor) -> None:
        """Take the next steps of the same `B` environments: `reward` and `done`, both `[T, B]`."""
        if reward.ndim != 2 or done.shape != reward.shape or done.dtype != torch.bool:
            raise ValueError(
                f"reward and the boolean done must both be [T, B], got {list(reward.shape)} and "
                f"{done.dtype} {list(done.shape)}. Give rollout.reward and rollout.done."
            )
        var = self.statistics.var
        if not var.ndim:
            refuse_members(reward, "a plain normaliser", "Build it with stack.module.")
        returns = reward.to(var.device).to(var.dtype, copy=True)
        running = returns.new_zeros(reward.shape[1]) if self._returns is None else self._returns
        if len(running) != reward.shape[1]:
            raise ValueError(
                f"reward has {reward.shape[1]} environments, but earlier ones had {len(running)}. "
                "Use one normalizer per collector."
            )
        running = running.to(returns)
        for row, ended in zip(returns, done.to(returns.device), strict=True):
            running = row.add_(running, alpha=self.gamma).masked_fill(ended, 0)
        self.statistics.update(returns)
        self._returns = running

    # Not a buffer, as the number of environments is unknown until the first update.
    def get_extra_state(self) -> dict[str, Tensor | None]:
        return {"returns": self._returns}

    def set_extra_state(self, state: Mapping[str, Tensor | None]) -> None:
        self._returns = state["returns"]
