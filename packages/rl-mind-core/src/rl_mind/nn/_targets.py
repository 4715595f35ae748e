"""Target networks."""

import warnings
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rl_mind.core._checks import number_between

_REMEDY = "Make the target with copy.deepcopy(source)."


@torch.no_grad()
def soft_update(source: nn.Module, target: nn.Module, tau: float) -> None:
    """Move `target` towards `source`, in place: `target = (1 - tau) * target + tau * source`.

    Buffers, such as batch-norm statistics, follow too; integer ones are copied. It warns if the
    two networks share all their weights, since the target then cannot lag behind.
    """
    tau = number_between("tau", tau, 0, 1)
    source_weights, source_buffers = _contents(source)
    target_weights, target_buffers = _contents(target)
    # A layer that both networks share is up to date, and blending a constant would round it.
    pairs = [x for x in _paired("parameters", source_weights, target_weights) if x[0] is not x[1]]
    if source_weights and not pairs:
        warnings.warn(f"source and target share all their weights. {_REMEDY}", stacklevel=3)
    pairs += [x for x in _paired("buffers", source_buffers, target_buffers) if not torch.equal(*x)]
    for new, old in pairs if tau > 0 else ():
        if tau == 1 or not (old.is_floating_point() or old.is_complex()):
            old.copy_(new)
        else:
            old.mul_(1 - tau).add_(new, alpha=tau)


def _contents(network: nn.Module) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers, by name. Any object with `parameters()` will do."""
    if not isinstance(network, nn.Module):
        return {str(place): weight for place, weight in enumerate(network.parameters())}, {}
    return _by_name(network.named_parameters()), _by_name(network.named_buffers())


def _by_name(tensors: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Without the prefix that `torch.compile` adds, so that either network may be compiled."""
    return {name.replace("_orig_mod.", ""): tensor for name, tensor in tensors}


def _paired(
    kind: str, sources: dict[str, Tensor], targets: dict[str, Tensor]
) -> list[tuple[Tensor, Tensor]]:
    if list(sources) != list(targets) and sources.keys() == targets.keys():
        raise ValueError(
            f"source and target list their layers in different orders: {list(sources)} and "
            f"{list(targets)}. {_REMEDY}"
        )
    layouts = [[(x.shape, x.device) for x in side.values()] for side in (sources, targets)]
    if layouts[0] != layouts[1]:
        found = [[f"{list(shape)} on {device}" for shape, device in side] for side in layouts]
        raise ValueError(
            f"source and target must have the same architecture, but their {kind} are "
            f"{found[0]} and {found[1]}. {_REMEDY}"
        )
    return list(zip(sources.values(), targets.values(), strict=True))
