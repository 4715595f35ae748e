"""Target networks."""

import torch
from torch import Tensor, nn

from rl_mind.core._checks import number_between


def soft_update(source: nn.Module, target: nn.Module, tau: float) -> None:
    """Move `target` towards `source`, in place: `target = (1 - tau) * target + tau * source`.

    Buffers, such as batch-norm statistics, follow too; integer ones are copied.
    """
    tau = number_between("tau", tau, 0, 1)
    source_names, source_weights, source_buffers = _contents(source)
    target_names, target_weights, target_buffers = _contents(target)
    if source_names != target_names and sorted(source_names) == sorted(target_names):
        raise ValueError(
            f"source and target list their layers in different orders: {source_names} and "
            f"{target_names}. Make the target with copy.deepcopy(source)."
        )
    _check_alike("parameters", source_weights, target_weights)
    _check_alike("buffers", source_buffers, target_buffers)
    # A layer that both networks share is up to date, and blending a constant would round it.
    pairs = [x for x in zip(source_weights, target_weights, strict=True) if x[0] is not x[1]]
    pairs += [x for x in zip(source_buffers, target_buffers, strict=True) if not torch.equal(*x)]
    # Torch would otherwise make this tensor anew for each layer.
    kept = torch.scalar_tensor(1 - tau, dtype=torch.float32, device="cpu")
    with torch.no_grad():
        for new, old in pairs if tau > 0 else ():
            if tau == 1 or not old.is_floating_point():
                old.copy_(new)
            else:
                old.mul_(kept if old.dtype is torch.float32 else 1 - tau).add_(new, alpha=tau)


def _contents(network: nn.Module) -> tuple[list[str], list[Tensor], list[Tensor]]:
    """Layer names, parameters and buffers, in one walk: `parameters()` alone takes longer."""
    if not isinstance(network, nn.Module):
        return [], list(network.parameters()), []
    names: list[str] = []
    weights: dict[int, Tensor] = {}
    buffers: dict[int, Tensor] = {}
    pending: list[nn.Module | None] = [network]
    seen = set()
    while pending:
        module = pending.pop()
        if module is None or id(module) in seen:
            continue
        if module._modules:
            seen.add(id(module))
            names.extend(module._modules)
            pending.extend(reversed(module._modules.values()))
        for weight in module._parameters.values():
            if weight is not None:
                weights[id(weight)] = weight
        for buffer in module._buffers.values():
            if buffer is not None:
                buffers[id(buffer)] = buffer
    return names, list(weights.values()), list(buffers.values())


def _check_alike(kind: str, sources: list[Tensor], targets: list[Tensor]) -> None:
    if len(sources) != len(targets) or not all(map(_alike, sources, targets)):
        found = [[f"{list(x.shape)} on {x.device}" for x in side] for side in (sources, targets)]
        raise ValueError(
            f"source and target must have the same architecture, but their {kind} are "
            f"{found[0]} and {found[1]}. Make the target with copy.deepcopy(source)."
        )


def _alike(first: Tensor, second: Tensor) -> bool:
    return first.is_same_size(second) and first.get_device() == second.get_device()
