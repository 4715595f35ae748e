"""The estimators. `terminated` stops bootstrapping, and either flag stops the sum."""

import torch
from torch import Tensor

from rl_mind.core._checks import number_between


def discounted_returns(
    reward: Tensor,
    gamma: float,
    *,
    terminated: Tensor | None = None,
    truncated: Tensor | None = None,
    next_value: Tensor | None = None,
) -> Tensor:
    """The return `[T, ...]` from each step: `G[t] = reward[t] + gamma * G[t + 1]`.

    In place of `G[t + 1]` stands 0 after a termination, and `next_value[t]` after a truncation
    or the last step. With only `reward` and `gamma`, these are one episode's Monte Carlo returns.

    Args:
        reward: `[T, ...]`, the reward of step `t`.
        gamma: The discount, from 0 to 1.
        terminated: `[T, ...]`, true if step `t` ends its episode for good. Default: nowhere.
        truncated: `[T, ...]`, true if the episode is cut after step `t`. Default: nowhere.
        next_value: `[T, ...]`, the value of step `t`'s `next_obs`. Default: zero.
    """
    gamma = number_between("gamma", gamma, 0, 1)
    _check_shapes(reward, terminated=terminated, truncated=truncated, next_value=next_value)
    nowhere = torch.zeros_like(reward, dtype=torch.bool)
    terminated = nowhere if terminated is None else terminated.bool()
    ends = terminated | (nowhere if truncated is None else truncated.bool())
    ends[-1:] = True
    if next_value is not None:
        reward = reward + _discounted(next_value, gamma, ends & ~terminated)
    return _sum_backwards(reward, gamma, ends)


def gae(
    reward: Tensor,
    value: Tensor,
    next_value: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    gamma: float,
    lam: float,
) -> Tensor:
    """Generalised advantage estimates `[T, ...]` (Schulman et al., 2016).

    `A[t] = delta[t] + gamma * lam * A[t + 1]` within an episode, where
    `delta[t] = reward[t] + gamma * next_value[t] - value[t]`, with no `next_value` after a
    termination. The critic's target is `A + value`.

    Args:
        reward: `[T, ...]`, the reward of step `t`.
        value: `[T, ...]`, the value of step `t`'s `obs`.
        next_value: `[T, ...]`, the value of step `t`'s `next_obs`. At an episode's end that is
            not `value[t + 1]`, which belongs to the next episode.
        terminated: `[T, ...]`, true if step `t` ends its episode for good.
        truncated: `[T, ...]`, true if the episode is cut after step `t`.
        gamma: The discount, from 0 to 1.
        lam: From 0 (one-step errors) to 1 (full returns).
    """
    gamma, lam = number_between("gamma", gamma, 0, 1), number_between("lam", lam, 0, 1)
    _check_shapes(
        reward, value=value, next_value=next_value, terminated=terminated, truncated=truncated
    )
    delta = reward + _discounted(next_value, gamma, ~terminated.bool()) - value
    return _sum_backwards(delta, gamma * lam, terminated.bool() | truncated.bool())


def _discounted(value: Tensor, gamma: float, counts: Tensor) -> Tensor:
    """`gamma * value` where it `counts`, else 0. It is selected, because `0 * inf` is NaN."""
    return gamma * torch.where(counts & (gamma > 0), value, 0)


def _sum_backwards(terms: Tensor, decay: float, ends: Tensor) -> Tensor:
    """`out[t] = terms[t] + decay * out[t + 1]`, starting again where `ends[t]`."""
    dtype = terms.dtype if terms.is_floating_point() else torch.get_default_dtype()
    if len(terms) == 0:
        return terms.to(dtype, copy=True)
    # Thousands of float32 additions drift. Only the CPU is sure to have float64, and it is also
    # the quicker at so many small steps.
    wide = terms.cpu().double()
    total = torch.zeros_like(wide[0])
    carry, stops = torch.full_like(total, decay), ends.cpu() | (decay == 0)
    totals = []
    for term, stop in zip(wide.flip(0), stops.flip(0), strict=True):
        total = torch.where(stop, term, torch.addcmul(term, carry, total))
        totals.append(total)
    return torch.stack(totals[::-1]).to(dtype).to(terms.device)


def _check_shapes(reward: Tensor, **others: Tensor | None) -> None:
    if not isinstance(reward, Tensor) or reward.ndim == 0:
        raise TypeError(f"reward must be a tensor of shape [T, ...], got {reward!r}")
    for name, tensor in others.items():
        if tensor is not None and tensor.shape != reward.shape:
            raise ValueError(
                f"{name} must have reward's shape {tuple(reward.shape)}, got "
                f"{tuple(tensor.shape)}. A critic's [..., 1] output needs squeeze(-1)."
            )
