"""Convolutional networks for images."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rl_mind.core._checks import number_between, whole_number
from rl_mind.nn._mlp import _RELU, build_mlp

Convolution = tuple[int, int, int]
"""A layer's number of filters, their side, and their stride."""

_NATURE = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # Mnih et al. (2015). It needs 36 pixels a side.
_MINATAR = ((16, 3, 1),)  # Young and Tian (2019).


def build_cnn(
    shape: Sequence[int],
    sizes: Sequence[int],
    activation: nn.Module = _RELU,
    *,
    convolutions: Sequence[Convolution] | None = None,
    channels_last: bool | None = None,
    max_value: float = 255,
    layer_norm: bool = False,
) -> nn.Sequential:
    """Convolutions with ReLUs, then an MLP: from images `[..., *shape]` to `[..., sizes[-1]]`.

    Args:
        shape: One image's: `[H, W]`, `[C, H, W]` or `[H, W, C]`, or a frame stack of the last two.
        sizes: The widths of the MLP's hidden layers and of its output.
        activation: Follows each hidden layer of the MLP.
        convolutions: `(filters, side, stride)` for each layer. By default, Atari's usual three for
            images of 36 pixels or more, and one `(16, 3, 1)` for smaller ones.
        channels_last: By default, the channels are where a square image leaves room for them, or
            else at the shorter end of `shape`.
        max_value: The inputs, of any dtype, are divided by it.
        layer_norm: As for `build_mlp`.
    """
    features = ImageFeatures(shape, convolutions, channels_last, max_value)
    head = build_mlp([features.width, *sizes], activation, layer_norm=layer_norm)
    return nn.Sequential(features, head)


class ImageFeatures(nn.Module):
    """From images `[..., *shape]` to their flattened feature maps `[..., width]`."""

    def __init__(
        self,
        shape: Sequence[int],
        convolutions: Sequence[Convolution] | None = None,
        channels_last: bool | None = None,
        max_value: float = 255,
    ) -> None:
        super().__init__()
        self.shape = tuple(whole_number("each side in shape", side) for side in shape)
        if len(self.shape) < 2:
            raise ValueError(f"an image has a height and a width, got {self.shape}: use build_mlp")
        if channels_last is None and len(self.shape) > 2:
            first, middle, last = self.shape[-3:]
            channels_last = first == middle or (middle != last and last < first)
        self.channels_last = bool(channels_last) and len(self.shape) > 2
        self.max_value = number_between("max_value", max_value, 1e-30)
        sides = self.shape[-3:-1] if self.channels_last else self.shape[-2:]
        channels = math.prod(self.shape) // math.prod(sides)
        self._planes = (channels, *sides)
        if convolutions is None:
            small = _MINATAR if min(sides) >= 3 else ((16, 1, 1),)
            convolutions = _NATURE if min(sides) >= 36 else small
        self.layers = nn.Sequential()
        for filters, side, stride in convolutions:
            if side > min(sides):
                raise ValueError(
                    f"images of {self.shape} are down to {sides} where a filter of side {side} "
                    "meets them. Use fewer or smaller convolutions, or set channels_last."
                )
            self.layers.extend([nn.Conv2d(channels, filters, side, stride), nn.ReLU()])
            channels, sides = filters, tuple((x - side) // stride + 1 for x in sides)
        self.width = channels * math.prod(sides)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-len(self.shape) :] != self.shape:
            raise ValueError(f"images must end in shape {self.shape}, got {tuple(images.shape)}")
        batch_shape = images.shape[: -len(self.shape)]
        images = images.movedim(-1, -3) if self.channels_last else images
        planes = images.reshape(-1, *self._planes)
        dtype = next(self.parameters(), torch.empty(0)).dtype
        maps: Tensor = self.layers(planes.to(dtype) / self.max_value)
        return maps.reshape(*batch_shape, self.width)
