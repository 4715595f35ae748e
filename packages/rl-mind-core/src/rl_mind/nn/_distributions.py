"""Action distributions that torch lacks."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.distributions import Categorical, register_kl
from torch.nn.functional import softplus

from rl_mind.nn._scaling import exact_bound, inner_bounds, rounded_inside

Bound = Tensor | NDArray[Any] | float

_FORBIDDEN = -1024.0  # A logit whose probability is 0, and which float16 holds exactly.


class TanhGaussian:
    """A diagonal Gaussian squashed into `(low, high)` by tanh, as in SAC.

    Args:
        mean: `[..., action_dim]`, before squashing.
        log_std: Broadcastable to `mean`.
        low: The actions' lower bound: a number, or `[action_dim]`.
        high: Their upper bound. Log-probabilities are densities over `(low, high)`.
    """

    _box: tuple[Tensor, Tensor] | None = None  # None for [-1, 1], which tanh never leaves.

    def __init__(self, mean: Tensor, log_std: Tensor, low: Bound = -1.0, high: Bound = 1.0) -> None:
        are_numbers = isinstance(low, int | float) and isinstance(high, int | float)
        if not (are_numbers and low == -1 and high == 1):
            self._box = exact_bound(low), exact_bound(high)
        if isinstance(low, np.ndarray) or isinstance(high, np.ndarray):
            low, high = (
                (x if isinstance(x, Tensor) else exact_bound(x)).to(mean) for x in (low, high)
            )
        if log_std.shape != mean.shape:
            log_std = log_std.expand_as(mean)
        self._mean, self._log_std = mean, log_std
        self._centre, self._scale = (high + low) / 2, (high - low) / 2
        if isinstance(self._scale, Tensor):
            self._log_scale: Tensor | float = self._scale.log()
            is_range = bool(self._log_scale.isfinite().all())
        else:
            is_range = 0 < self._scale < math.inf
            self._log_scale = math.log(self._scale) if is_range else math.nan
        if not is_range:
            raise ValueError(f"low and high must be finite, with low < high; got {low} and {high}")

    @property
    def mode(self) -> Tensor:
        """`[..., action_dim]`, the squashed mean: the usual evaluation action."""
        return self._squash(self._mean)

    def rsample(self) -> Tensor:
        """Differentiable actions `[..., action_dim]`."""
        return self._squash(self._unsquashed(torch.randn_like(self._mean)))

    def rsample_with_log_prob(self) -> tuple[Tensor, Tensor]:
        """Differentiable actions `[..., action_dim]` and their log-probabilities `[...]`.

        Unlike `log_prob`, this stays exact where tanh rounds to a bound.
        """
        noise = torch.randn_like(self._mean)
        raw = self._unsquashed(noise)
        return self._squash(raw), self._log_density(raw, noise)

    def log_prob(self, action: Tensor) -> Tensor:
        """The log-probabilities `[...]` of `action` `[..., action_dim]`, kept inside the bounds."""
        limit = 1 - torch.finfo(action.dtype).eps
        raw = ((action - self._centre) / self._scale).clamp(-limit, limit).atanh()
        return self._log_density(raw, (raw - self._mean) / self._log_std.exp())

    def _unsquashed(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self._mean, self._log_std.exp(), noise)

    def _squash(self, raw: Tensor) -> Tensor:
        action = raw.tanh() * self._scale + self._centre
        if self._box is None:
            return action
        low, high = inner_bounds(*self._box, action.dtype)
        return rounded_inside(action, low.to(action.device), high.to(action.device))

    def _log_density(self, raw: Tensor, noise: Tensor) -> Tensor:
        # log(1 - tanh(x)²) = 2 (log 2 - x - softplus(-2x)), which does not underflow.
        constant = self._log_scale + 0.5 * math.log(2 * math.pi) + 2 * math.log(2)
        fixed = -0.5 * noise.square() - constant
        return (fixed - self._log_std + 2 * (raw + softplus(-2 * raw))).sum(-1)


class MaskedCategorical(Categorical):
    """A categorical distribution over the allowed actions only.

    The logits of the others, even NaN, take no part in any result or gradient, that of
    `torch.distributions.kl_divergence` included. Their `probs` are 0, and their `logits` very low
    but finite, so that a sum such as `(probs * logits).sum(-1)` is right.

    Args:
        logits: `[..., n_actions]`.
        mask: The same shape, true where the action is allowed. A row that allows none, as a
            terminal state's may, counts as allowing all.
    """

    def __init__(self, logits: Tensor, mask: Tensor) -> None:
        if mask.shape != logits.shape:
            raise ValueError(
                f"mask must have the shape of logits, {tuple(logits.shape)}, "
                f"got {tuple(mask.shape)}"
            )
        forbidden = ~mask.bool() & mask.bool().any(-1, keepdim=True)
        super().__init__(logits=logits.masked_fill(forbidden, -torch.inf))
        self.logits = self.logits.masked_fill(self.logits.isneginf(), _FORBIDDEN)

    def entropy(self) -> Tensor:
        """`[...]`, the entropy over the allowed actions."""
        return -(self.logits.masked_fill(self.probs == 0, 0) * self.probs).sum(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        """`[...]`, with `-inf` for an action that is not allowed."""
        log_prob: Tensor = super().log_prob(value)  # type: ignore[no-untyped-call]
        return log_prob.masked_fill(log_prob == _FORBIDDEN, -torch.inf)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        """The same distribution, broadcast to `batch_shape`."""
        new: Self = self._get_checked_instance(MaskedCategorical, _instance)  # type: ignore[no-untyped-call]
        super().expand(batch_shape, new)  # type: ignore[no-untyped-call]
        return new


def _kl_divergence(p: Categorical, q: Categorical) -> Tensor:
    # A plain one may have been given a probability of 0, for which it makes up a finite logit.
    is_masked = isinstance(q, MaskedCategorical)
    forbidden = (q.logits == _FORBIDDEN) | q.logits.isneginf() if is_masked else q.probs == 0
    unused = p.probs == 0
    # Masked before the product: afterwards, its gradient would still be 0 * inf.
    terms = p.probs * (p.logits - q.logits).masked_fill(unused | forbidden, 0)
    return terms.masked_fill(forbidden & ~unused, torch.inf).sum(-1)


register_kl(MaskedCategorical, MaskedCategorical)(_kl_divergence)
register_kl(MaskedCategorical, Categorical)(_kl_divergence)
register_kl(Categorical, MaskedCategorical)(_kl_divergence)
