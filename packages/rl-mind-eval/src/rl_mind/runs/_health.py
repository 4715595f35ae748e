"""Telling a run that has failed from one that has learnt little."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from rl_mind._shared_core import NotFiniteError, digest
from rl_mind.evaluation._measuring import WHY_NOT_FINITE, has_diverged


def check_finite(state: Mapping[str, object], steps: int) -> None:
    """Raise if a network or an optimiser among `state` has diverged."""
    for name, part in state.items():
        if isinstance(part, torch.optim.Optimizer):  # Adam stalls at infinity, with sound weights.
            tensors = [x for x in tree_leaves(list(part.state.values())) if isinstance(x, Tensor)]
            is_lost = any(not x.isfinite().all() for x in tensors)
        else:
            is_lost = isinstance(part, nn.Module) and any(map(has_diverged, part.parameters()))
        if is_lost:
            raise NotFiniteError(
                f"At step {steps:,}, {name} holds NaN or infinity. {WHY_NOT_FINITE}"
            )


def weights_digest(actor: object) -> str | None:
    """Differs once any weight has changed. An actor without weights has none."""
    weights = list(actor.parameters()) if isinstance(actor, nn.Module) else []
    return digest(weights) if weights and not any(map(nn.parameter.is_lazy, weights)) else None
