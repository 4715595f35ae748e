"""Running statistics of observations."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from rl_mind.core._checks import NotFiniteError, number_between, whole_number
from rl_mind.core._interruption import complete
from rl_mind.core._members import refuse_members
from rl_mind.core._resources import check_memory


class RunningNormalizer(nn.Module):
    """Standardises inputs by the mean and variance of all that `update` has seen.

    Put it inside the actor: its statistics are then saved, copied and evaluated with it. Only
    `update` changes them, so acting and evaluating never do.

    Args:
        shape: The shape of one input.
        clip: The largest absolute output, or `None` for no limit.
    """

    count: Tensor
    mean: Tensor
    var: Tensor

    def __init__(self, shape: int | Sequence[int], *, clip: float | None = 10.0) -> None:
        super().__init__()
        sizes = shape if isinstance(shape, Sequence) else [shape]
        self.shape = tuple(whole_number("shape", size) for size in sizes)
        self.clip = math.inf if clip is None else number_between("clip", clip, 0)
        check_memory(16 * math.prod(self.shape), f"shape={self.shape}", "Give one input's shape.")
        self.register_buffer("count", torch.zeros((), dtype=torch.long, device="cpu"))
        self.register_buffer("mean", torch.zeros(self.shape, dtype=torch.float64, device="cpu"))
        self.register_buffer("var", torch.ones(self.shape, dtype=torch.float64, device="cpu"))
        self.to(torch.empty(0).device)

    def forward(self, inputs: Tensor) -> Tensor:
        """Standardise `inputs` `[..., *shape]`. Integers come out in the default dtype."""
        self._check_shape(inputs)
        mean = self.mean
        standard = (inputs.to(mean.device) - mean) * (self.var + 1e-8).rsqrt()
        dtype = inputs.dtype if inputs.is_floating_point() else torch.get_default_dtype()
        return standard.clamp(-self.clip, self.clip).to(dtype=dtype).to(inputs.device)

    @torch.no_grad()
    def update(self, inputs: Tensor) -> None:
        """Add `inputs` `[..., *shape]` to the statistics (Chan et al.'s pairwise update)."""
        self._check_shape(inputs)
        if inputs.numel() == 0:
            return
        if not self.count.ndim:
            refuse_members(inputs, "a plain normaliser", "Build it inside stack.module.")
        rows = inputs.reshape(-1, *self.mean.shape).to(self.mean.device).to(self.mean.dtype)
        if not rows.isfinite().all():
            raise NotFiniteError("inputs holds NaN or infinity, which would spoil the statistics")
        var, mean = torch.var_mean(rows, dim=0, correction=0)
        share = len(rows) / (int(self.count.max()) + len(rows))  # A stack has several counts.
        shift = mean - self.mean
        var = (1 - share) * self.var + share * var
        if share < 1:  # The first rows have no earlier mean to differ from.
            var = var + share * (1 - share) * shift**2
        if not var.isfinite().all():
            raise ValueError(
                f"the variance of inputs overflows {var.dtype}: scale them down, or keep the "
                "normalizer in float64"
            )
        mean, count = self.mean + share * shift, self.count + len(rows)

        def commit() -> None:
            self.var.copy_(var)
            self.mean.copy_(mean)
            self.count.copy_(count)

        complete(commit)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Long runs need float64, so on a device that lacks it, such as Apple's, they stay behind.
        try:
            fn(self.mean)
        except (TypeError, RuntimeError):
            fn(self.mean.float())  # Any other trouble is raised again.
            return self
        moved: Self = super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return moved

    def _check_shape(self, inputs: Tensor) -> None:
        if self.shape and inputs.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"inputs must end in shape {self.shape}, got {tuple(inputs.shape)}")
