"""Truncated quantile critics (Kuznetsov et al., 2020).

SAC, with critics that each predict quantiles of the return. The target pools the quantiles of all
critics and drops the highest few: a finer dial against overestimation than the lower of two values.
The defaults suit Pendulum on a CPU. The paper has 5 critics of 25 quantiles, and keeps 115.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from rl_mind.data import Transitions
from rl_mind.examples import sac
from rl_mind.examples._variants import variant_of
from rl_mind.experiment import Count, UsageError, main
from rl_mind.nn import EnsembleMLP


@dataclass(frozen=True, kw_only=True)
class Config(sac.Config):
    """Train TQC. Each field is a flag."""

    algorithm = "tqc"
    critics: int = 2  # How many critics there are.
    quantiles: int = 10  # How many quantiles each predicts.
    kept: Count = 18  # How many of all their quantiles, from the lowest up, make the target.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kept > (total := self.critics * self.quantiles):
            raise UsageError(f"--kept must be at most critics × quantiles, which is {total}.")


class Critic(nn.Module):
    """Quantiles `[critics, N, quantiles]` of the return of each action, from independent MLPs."""

    def __init__(self, config: Config, n_inputs: int) -> None:
        super().__init__()
        self.net = EnsembleMLP([n_inputs, *config.hidden, config.quantiles], config.critics)

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        quantiles: Tensor = self.net(torch.cat([obs, action], -1))
        return quantiles

    def value(self, obs: Tensor, action: Tensor) -> Tensor:
        """`Q(s, a)` `[N]`, the mean of all quantiles."""
        return self.forward(obs, action).mean((0, 2))


def td_target(
    batch: Transitions, policy: sac.Policy, critic: Critic, alpha: Tensor, config: Config
) -> Tensor:
    """`y_j = r + γ (z_j(s', a') - α log π(a' | s'))` `[N, kept]`, for the lowest quantiles `z`.

    For each step, `z` are the `config.kept` lowest of all the critics' quantiles together.
    `policy.distribution(s').rsample_with_log_prob()` gives `a'` and `log π`. `alpha` is `[N]`.
    `y = r` where `batch.terminated`. A time limit is no termination: `s'` still has a value there.
    """
    action, log_prob = policy.distribution(batch.next_obs).rsample_with_log_prob()
    pooled: Tensor = critic(batch.next_obs, action).transpose(0, 1).flatten(1)
    next_values = pooled.sort(-1).values[:, : config.kept] - (alpha * log_prob)[:, None]
    discount = config.gamma * ~batch.terminated
    return batch.reward[:, None] + discount[:, None] * next_values


def value_loss(critic: Critic, batch: Transitions, target: Tensor) -> Tensor:
    """The mean of `|τ - 1(y < z)| Huber(y - z)`, over each target `y` and each τ-quantile `z`.

    `z` is `[critics, N, M]`, for the actions `batch.action.value`, and `y` is `[N, kept]`. Each of
    a step's quantiles meets each of its targets. Quantile `m`, from 0, has `τ = (m + 0.5) / M`.
    """
    quantiles = critic(batch.obs, batch.action.value)
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    predicted, seen = torch.broadcast_tensors(quantiles[..., None], target[:, None, :])
    # The 0.9 quantile rests where 90% of the targets lie below it, each pulling a ninth as hard.
    weight: Tensor = (levels - (seen < predicted).float()).abs()
    return (weight * nn.functional.huber_loss(predicted, seen, reduction="none")).mean()


# SAC's `train`, run with this file's Critic and losses. `rl-mind copy tqc` writes it as one file.
make_actor = sac.make_actor
train = variant_of(sac.train, globals())

if __name__ == "__main__":
    main(train, Config)
