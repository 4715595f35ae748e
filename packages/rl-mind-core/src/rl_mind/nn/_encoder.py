"""A network for any observation space. Spaces are read by their attributes, without Gymnasium."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from rl_mind.core import TensorStruct
from rl_mind.core._keyed import keyed_items, tuple_key
from rl_mind.nn._cnn import ImageFeatures
from rl_mind.nn._mlp import _RELU, build_mlp


def build_encoder(
    space: object, sizes: Sequence[int], activation: nn.Module = _RELU, *, layer_norm: bool = False
) -> nn.Sequential:
    """A network from the observations of `space`, as `VecEnv` gives them, to `[..., sizes[-1]]`.

    A vector gets exactly `build_mlp`, and an image `build_cnn`, scaled by the space's bounds.
    Discrete values become one-hot vectors, and other arrays are flattened. The parts of a Dict or
    a Tuple are each prepared in their own way, and then joined for one MLP.

    Args:
        space: One environment's space, as in `env.observation_space`, or the length of a vector.
        sizes: The widths of the MLP's hidden layers and of its output.
        activation: Follows each hidden layer.
        layer_norm: As for `build_mlp`.
    """
    if isinstance(space, int):
        return build_mlp([space, *sizes], activation, layer_norm=layer_norm)
    features = _features(space, "space")
    head = build_mlp([features.width, *sizes], activation, layer_norm=layer_norm)
    return head if is_vector(space) else nn.Sequential(features, head)


def build_flattener(space: object) -> "_Flat | _OneHot | _Joined":
    """A module without weights, from the observations of `space` to vectors `[..., width]`.

    A vector passes as it is, and any other Box is flattened, its pixels scaled to at most 1.
    Discrete values become one-hot vectors, and the parts of a Dict or a Tuple are joined. The
    module's `width` is the length of its output.
    """
    return cast("_Flat | _OneHot | _Joined", _features(space, "space", convolve=False))


def takes_arrays(module: nn.Module) -> bool:
    """Whether `module` encodes observations that have several dimensions of their own."""
    kinds = (_Flat, _OneHot, ImageFeatures)
    return any(isinstance(x, kinds) and len(x.shape) > 1 for x in module.modules())


def is_vector(space: Any) -> bool:
    """Whether `space` is a Box of one dimension."""
    return hasattr(space, "low") and len(space.shape) == 1


def is_bounded(space: Any) -> bool:
    """Whether `space` is a Box with finite bounds. Those near the largest float stand for none."""
    return hasattr(space, "low") and _largest(space) < 1e30


def _largest(box: Any) -> float:
    return float(np.abs(np.array([box.low, box.high], float)).max())


def is_image(space: Any) -> bool:
    """Whether `space` is an array of three dimensions or more, or one of two that holds bytes."""
    if hasattr(space, "nvec") or not (hasattr(space, "low") or hasattr(space, "n")):
        return False
    return len(space.shape) >= 3 or (len(space.shape) == 2 and space.dtype == np.uint8)


def _features(
    space: Any, name: str, convolve: bool = True
) -> "ImageFeatures | _Flat | _OneHot | _Joined":
    if is_image(space):
        bound = (_largest(space) or 1) if is_bounded(space) else 1
        if convolve:
            return ImageFeatures(space.shape, max_value=bound)
        return _Flat(space.shape, bound)
    if hasattr(space, "nvec"):
        return _OneHot(space.nvec)
    if _is_discrete(space):
        return _OneHot(space.n)
    if hasattr(space, "low") or hasattr(space, "n"):
        return _Flat(space.shape)
    parts = getattr(space, "spaces", None)
    if not parts or type(space).__name__ == "OneOf":
        raise TypeError(f"{name} must be a space such as env.observation_space, got {space!r}")
    if not isinstance(parts, Mapping):
        if all(map(_is_discrete, parts)):  # `VecEnv` gives these as one tensor.
            return _OneHot([part.n for part in parts])
        parts = {tuple_key(place): part for place, part in enumerate(parts)}
    features = {key: _features(part, f"{name}[{key!r}]", convolve) for key, part in parts.items()}
    return _Joined(features)


def _is_discrete(space: Any) -> bool:
    return hasattr(space, "n") and not space.shape


class _Flat(nn.Module):
    max_value = 1.0  # For older pickles.

    def __init__(self, shape: tuple[int, ...], max_value: float = 1.0) -> None:
        super().__init__()
        self.shape, self.width, self.max_value = shape, math.prod(shape), float(max_value)

    def forward(self, values: Tensor) -> Tensor:
        if len(self.shape) != 1:
            values = values.reshape(*values.shape[: values.ndim - len(self.shape)], self.width)
        values = values.to(dtype=torch.get_default_dtype())
        return values if self.max_value == 1 else values / self.max_value


class _OneHot(nn.Module):
    def __init__(self, counts: Any) -> None:
        super().__init__()
        self.shape, self.counts = np.shape(counts), tuple(np.ravel(counts).tolist())
        self.width: int = sum(self.counts)

    def forward(self, values: Tensor) -> Tensor:
        batch_shape = values.shape[: values.ndim - len(self.shape)]
        columns = values.long().reshape(*batch_shape, len(self.counts)).unbind(-1)
        one_hots = list(map(nn.functional.one_hot, columns, self.counts))
        return torch.cat(one_hots, -1).to(torch.get_default_dtype())


class _Joined(nn.Module):
    def __init__(self, parts: Mapping[Any, Any]) -> None:
        super().__init__()
        self.keys, self.parts = tuple(parts), nn.ModuleList(parts.values())
        self.width: int = sum(part.width for part in parts.values())

    def forward(self, obs: TensorStruct) -> Tensor:
        fields = keyed_items(obs)
        pairs = zip(self.keys, self.parts, strict=True)
        return torch.cat([part(fields[key]) for key, part in pairs], -1)
