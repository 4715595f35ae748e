"""Initial weights."""

import math
from typing import TypeVar

from torch import nn

from rl_mind.core._checks import number_between
from rl_mind.nn._mlp import _EnsembleLinear

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def orthogonal_init(
    network: ModuleT, *, gain: float = math.sqrt(2), output_gain: float = 1.0
) -> ModuleT:
    """Give the linear and convolutional layers orthogonal weights and zero biases, in place.

    Args:
        network: The module to initialise, which is also returned.
        gain: The scale of each layer's weights, but for the last.
        output_gain: That of the last. With 0.01, a policy starts out nearly uniform.
    """
    gain = number_between("gain", gain, 0)
    output_gain = number_between("output_gain", output_gain, 0)
    kinds = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, _EnsembleLinear)
    layers = [layer for layer in network.modules() if isinstance(layer, kinds)]
    if not layers:
        raise ValueError(
            f"{type(network).__name__} has no nn.Linear or convolution to initialise. Give the "
            "part of the network that has them."
        )
    for layer in layers:
        weights = layer.weight.detach() if isinstance(layer, _EnsembleLinear) else [layer.weight]
        for weight in weights:
            nn.init.orthogonal_(weight, output_gain if layer is layers[-1] else gain)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return network
