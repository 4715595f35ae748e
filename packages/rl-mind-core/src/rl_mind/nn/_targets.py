"""Target networks."""

import warnings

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
    weights = _paired("parameters", source_weights, target_weights)
    if source_weights and not weights:
        warnings.warn(f"source and target share all their weights. {_REMEDY}", stacklevel=3)
    buffers = _paired("buffers", source_buffers, target_buffers)
    if tau == 0:
        return
    _blend(weights, tau)
    for new, old in buffers:
        _blend([(new, blended := old.clone())], tau)
        torch.where((new == old).all(), old, blended, out=old)  # Blending would round a constant.


def _blend(pairs: list[tuple[Tensor, Tensor]], tau: float) -> None:
    news, olds = [], []
    for new, old in pairs:
        if tau == 1 or not (old.is_floating_point() or old.is_complex()):
            old.copy_(new)
        else:
            news.append(new)
            olds.append(old.mul_(1 - tau))  # `_foreach_mul_` would round float16 differently.
    if olds:
        torch._foreach_add_(olds, news, alpha=tau)


def _contents(network: nn.Module) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers, by name. Any object with `parameters()` will do."""
    if not isinstance(network, nn.Module):
        return {str(place): weight for place, weight in enumerate(network.parameters())}, {}
    weights: dict[str, Tensor] = {}
    buffers: dict[str, Tensor] = {}
    seen, pending = set(), [("", network)]
    while pending:  # `named_parameters` and `named_buffers` would take longer than the blending.
        prefix, module = pending.pop()
        for found, own in ((weights, module._parameters), (buffers, module._buffers)):
            for name, tensor in own.items():
                if tensor is not None and id(tensor) not in seen:  # A tied weight moves once.
                    seen.add(id(tensor))
                    found[prefix + name] = tensor
        for name, child in reversed(module._modules.items()):
            if child is not None and id(child) not in seen:
                # `torch.compile` adds this level, and either network may be compiled.
                pending.append((prefix if name == "_orig_mod" else f"{prefix}{name}.", child))
        seen.add(id(module))
    return weights, buffers


def _paired(
    kind: str, sources: dict[str, Tensor], targets: dict[str, Tensor]
) -> list[tuple[Tensor, Tensor]]:
    """Each source with its target, but for those that both networks share."""
    if not (sources or targets):
        return []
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
    return [x for x in zip(sources.values(), targets.values(), strict=True) if x[0] is not x[1]]
