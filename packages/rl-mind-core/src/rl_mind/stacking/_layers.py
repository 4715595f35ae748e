"""The stacked forms of the usual layers, which serve all members with one batched product.

None is ever constructed: the first member's layer takes on the class, and the weights of all.
"""

from typing import ClassVar, NoReturn

import torch
from torch import Tensor, nn

from rl_mind.nn import EnsembleMLP, RunningNormalizer
from rl_mind.nn._mlp import _EnsembleLayerNorm, _EnsembleLinear, batched_linear
from rl_mind.stacking._rows import as_rows, by_member, rows_each
from rl_mind.stacking._weights import guard

_ELEMENTWISE = (
    *(nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish),
    *(nn.Tanh, nn.Sigmoid, nn.Softplus, nn.Identity),
)


class StackedLayer(nn.Module):
    """Holds the members' tensors end to end, along their first dimension."""

    plain: ClassVar[type[nn.Module]]
    stack_size: int

    @staticmethod
    def packed(name: str, tensor: Tensor) -> Tensor:
        """One member's tensor, as its part of the stacked one."""
        return tensor[None]

    @staticmethod
    def unpacked(name: str, part: Tensor) -> Tensor:
        return part[0]

    def apply(self, fn: object) -> NoReturn:
        raise TypeError(
            "apply cannot reach the members of a stack. Call it inside the function that "
            "stack.module builds with."
        )


class _VectorLayer(StackedLayer):
    """Its weights are `[S, in, out]`, and its vectors `[S, 1, out]`."""

    weight: Tensor
    bias: Tensor | None

    @staticmethod
    def packed(name: str, tensor: Tensor) -> Tensor:
        return tensor.T[None] if tensor.ndim == 2 else tensor[None, None]

    @staticmethod
    def unpacked(name: str, part: Tensor) -> Tensor:
        return part[0, 0]

    def forward(self, inputs: Tensor) -> Tensor:
        return as_rows(self.batched(by_member(inputs, self.stack_size)), inputs.shape[:-1])

    def batched(self, inputs: Tensor) -> Tensor:
        """From `[S, rows, in]` to `[S, rows, out]`."""
        raise NotImplementedError


class StackedLinear(_VectorLayer, nn.Linear):  # type: ignore[misc]
    """Still an `nn.Linear`, so that a loop that initialises those is refused, not skipped."""

    plain = nn.Linear

    @staticmethod
    def unpacked(name: str, part: Tensor) -> Tensor:
        return part[0].T if name == "weight" else part[0, 0]

    def batched(self, inputs: Tensor) -> Tensor:
        guard(self._parameters.values(), self.stack_size)
        if self.bias is None:
            return inputs.bmm(self.weight)
        return batched_linear(inputs, self.weight, self.bias)


class StackedLayerNorm(_VectorLayer):
    plain = nn.LayerNorm
    eps: float

    def batched(self, inputs: Tensor) -> Tensor:
        guard(self._parameters.values(), self.stack_size)
        normalized = nn.functional.layer_norm(inputs, self.weight.shape[-1:], eps=self.eps)
        if self.bias is None:
            return normalized * self.weight
        return torch.addcmul(self.bias, normalized, self.weight)


class StackedSequential(StackedLayer, nn.Sequential):
    """Sorts the rows by member once, rather than in every layer."""

    plain = nn.Sequential

    def forward(self, inputs: Tensor) -> Tensor:
        if not hasattr(self, "stack_size"):  # A slice, such as `net[:-1]`.
            return nn.Sequential.forward(self, inputs)  # type: ignore[no-any-return, no-untyped-call]
        values = by_member(inputs, self.stack_size)
        for layer in self:
            values = layer.batched(values) if isinstance(layer, _VectorLayer) else layer(values)
        return as_rows(values, inputs.shape[:-1])


class StackedEnsemble(StackedLayer, EnsembleMLP):
    """`S` ensembles of `E` networks are one ensemble of `S * E`."""

    plain = EnsembleMLP

    @staticmethod
    def packed(name: str, tensor: Tensor) -> Tensor:
        return tensor

    @staticmethod
    def unpacked(name: str, part: Tensor) -> Tensor:
        return part

    def forward(self, inputs: Tensor) -> Tensor:
        guard((x for layer in self.layers for x in layer._parameters.values()), self.stack_size)
        rows = by_member(inputs, self.stack_size)[:, None].expand(-1, self.n_members, -1, -1)
        outputs: Tensor = self.layers(rows.flatten(0, 1)).unflatten(0, rows.shape[:2])
        shape = (self.n_members, *inputs.shape[:-1], outputs.shape[-1])
        return outputs.permute(1, 2, 0, 3).reshape(shape)


class StackedNormalizer(StackedLayer, RunningNormalizer):
    """Its statistics are `[S, *shape]`, and each member's follow its own rows."""

    plain = RunningNormalizer

    def forward(self, inputs: Tensor) -> Tensor:
        return RunningNormalizer.forward(self, self._grouped(inputs)).reshape(inputs.shape)

    def update(self, inputs: Tensor) -> None:
        super().update(self._grouped(inputs))

    def _grouped(self, inputs: Tensor) -> Tensor:
        self._check_shape(inputs)
        batch_shape = inputs.shape[: inputs.ndim - len(self.shape)]
        rows_each(batch_shape[-1] if batch_shape else 1, self.stack_size, "a normaliser's input")
        return inputs.reshape(-1, *self.mean.shape)


def stacked_class(layer: nn.Module) -> type[StackedLayer] | None:
    """The stacked form of `layer`, if it has one. A subclass may compute something else."""
    kind = type(layer)
    if kind is nn.Linear:
        return StackedLinear
    if kind is nn.LayerNorm and getattr(layer.weight, "ndim", 0) == 1:
        return StackedLayerNorm
    if kind is RunningNormalizer:
        return StackedNormalizer
    if isinstance(layer, EnsembleMLP) and kind is EnsembleMLP:
        known = (_EnsembleLinear, _EnsembleLayerNorm, *_ELEMENTWISE)
        return StackedEnsemble if all(type(part) in known for part in layer.layers) else None
    if isinstance(layer, nn.Sequential) and kind is nn.Sequential:
        parts = [stacked_class(part) for part in layer if type(part) not in _ELEMENTWISE]
        if parts and set(parts) <= {StackedLinear, StackedLayerNorm}:
            return StackedSequential
    return None
