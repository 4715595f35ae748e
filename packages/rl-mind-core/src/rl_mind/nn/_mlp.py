"""Multi-layer perceptrons: one, or several at once."""

import copy
import functools
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from rl_mind.core._checks import whole_number
from rl_mind.core._resources import check_memory

_RELU = nn.ReLU()


def build_mlp(
    sizes: Sequence[int],
    activation: nn.Module = _RELU,
    output_activation: nn.Module | None = None,
    *,
    layer_norm: bool = False,
) -> nn.Sequential:
    """Linear layers from `[..., sizes[0]]` to `[..., sizes[-1]]`.

    Args:
        sizes: The widths of the input, the hidden layers and the output.
        activation: Follows each hidden layer. Each gets a copy of its own.
        output_activation: Follows the last layer.
        layer_norm: Whether to normalise each hidden layer before its activation.
    """
    norm = nn.LayerNorm if layer_norm else None
    return _stack_layers(sizes, nn.Linear, norm, activation, output_activation)


class EnsembleMLP(nn.Module):
    """`n_members` independent MLPs, such as twin critics, with one batched matmul per layer.

    The other arguments are `build_mlp`'s, and each member is initialised as it would be there.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        n_members: int,
        activation: nn.Module = _RELU,
        output_activation: nn.Module | None = None,
        *,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        self.n_members = whole_number("n_members", n_members)
        linear = functools.partial(_EnsembleLinear, self.n_members)
        norm = functools.partial(_EnsembleLayerNorm, self.n_members) if layer_norm else None
        self.layers = _stack_layers(
            sizes, linear, norm, activation, output_activation, self.n_members
        )

    def forward(self, inputs: Tensor) -> Tensor:
        """Give every member the same `inputs` `[..., in]`, and return `[n_members, ..., out]`."""
        rows = inputs.reshape(1, -1, inputs.shape[-1]).expand(self.n_members, -1, -1)
        outputs: Tensor = self.layers(rows)
        return outputs.reshape(self.n_members, *inputs.shape[:-1], outputs.shape[-1])


class _EnsembleLinear(nn.Module):
    def __init__(self, n_members: int, n_in: int, n_out: int) -> None:
        super().__init__()
        bound = n_in**-0.5
        self.weight = nn.Parameter(torch.empty(n_members, n_in, n_out).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(n_members, 1, n_out).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        return batched_linear(inputs, self.weight, self.bias)


def batched_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`[M, N, in] @ [M, in, out] + [M, 1, out]`."""
    if weight.shape[-1] == 1:  # A critic's head: bmm is slow with a single column.
        return (inputs * weight.mT).sum(-1, keepdim=True) + bias
    return torch.baddbmm(bias, inputs, weight)


class _EnsembleLayerNorm(nn.Module):
    def __init__(self, n_members: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(n_members, 1, width))
        self.bias = nn.Parameter(torch.zeros(n_members, 1, width))

    def forward(self, inputs: Tensor) -> Tensor:
        normalized = nn.functional.layer_norm(inputs, inputs.shape[-1:])
        return torch.addcmul(self.bias, normalized, self.weight)


def _stack_layers(
    sizes: Sequence[int],
    linear: Callable[[int, int], nn.Module],
    norm: Callable[[int], nn.Module] | None,
    activation: nn.Module,
    output_activation: nn.Module | None,
    n_members: int = 1,
) -> nn.Sequential:
    widths = [whole_number(f"sizes[{position}]", size) for position, size in enumerate(sizes)]
    if len(widths) < 2:
        raise ValueError(f"sizes needs an input and an output width, such as [4, 2]; got {widths}")
    for name, module in (("activation", activation), ("output_activation", output_activation)):
        if not isinstance(module, nn.Module) and (module is not None or name == "activation"):
            raise TypeError(f"{name} must be a module instance such as nn.Tanh(), got {module!r}")
    n_weights = n_members * sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))
    members = f" and n_members={n_members}" if n_members > 1 else ""
    n_bytes = n_weights * torch.get_default_dtype().itemsize
    if torch.empty(0).is_cpu:  # Older `get_default_device` overlooks `with torch.device(...)`.
        check_memory(n_bytes, f"a network with sizes={widths}{members}", "Make it smaller.")
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(widths[:-1]):
        layers.append(linear(n_in, n_out))
        if norm is not None:
            layers.append(norm(n_out))
        layers.append(copy.deepcopy(activation))
    layers.append(linear(widths[-2], widths[-1]))
    if output_activation is not None:
        layers.append(copy.deepcopy(output_activation))
    return nn.Sequential(*layers)
