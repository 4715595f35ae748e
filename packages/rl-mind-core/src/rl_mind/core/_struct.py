"""`TensorStruct`: a frozen dataclass of tensors that behaves like one batch."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor
from typing_extensions import Format, get_annotations

from rl_mind.core._assign import assign
from rl_mind.core._fields import Struct, describe
from rl_mind.core._pytree import register_pytree
from rl_mind.core._tree import count_rows, join_trees, map_tensors


class TensorStruct(Struct):
    """Base of frozen dataclasses whose fields share a leading dimension.

    A field is a tensor or another struct. It may also be a constant (a scalar, a string or
    `None`), which every operation keeps as it is.

    Example:
        >>> @dataclasses.dataclass(frozen=True)
        ... class Pair(TensorStruct):
        ...     obs: Tensor
        ...     reward: Tensor
        >>> Pair(torch.zeros(8, 3), torch.zeros(8))[:2]
        Pair(obs=float32[2, 3], reward=float32[2])
    """

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        # `@dataclass` writes a long repr unless the class has one of its own.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]
        for name in get_annotations(cls, format=Format.FORWARDREF):
            # `@dataclass` would take the method `map` for the default of a field named `map`.
            if name in vars(TensorStruct) and name not in vars(cls):
                setattr(cls, name, dataclasses.field())
        register_pytree(cls)

    def __len__(self) -> int:
        """The leading dimension."""
        return count_rows(self)

    def __getitem__(self, index: Any) -> Self:
        """Index every tensor: by an int, a slice, an index tensor or a mask."""
        return map_tensors(lambda tensor: tensor[index], self)

    def __repr__(self) -> str:
        return describe(self)

    @classmethod
    def cat(cls, items: Sequence[Self]) -> Self:
        """Concatenate along the leading dimension. Mixed classes give their common base."""
        return join_trees(torch.cat, list(items), cls.__name__)

    @classmethod
    def stack(cls, items: Sequence[Self]) -> Self:
        """Stack along a new leading dimension. Mixed classes give their common base."""
        return join_trees(torch.stack, list(items), cls.__name__)

    def set_(self, index: Any, value: Self) -> None:
        """Write `value` at `index`, in place and outside autograd: all fields or none.

        Shapes must match exactly. If `index` repeats a row, its last value wins.
        """
        assign(self, index, value)

    def map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        """Apply `fn` to every tensor."""
        return self._map(fn)

    def _map(self, fn: Callable[[Tensor], Tensor]) -> Self:  # Its name in rl-mind 0.4.0.
        return map_tensors(fn, self)

    def to(self, target: torch.device | str | torch.dtype, *, non_blocking: bool = False) -> Self:
        """Move to a device, or cast the floating-point tensors (flags and indices stay)."""
        if isinstance(target, torch.dtype):
            if not target.is_floating_point:
                raise TypeError(f"to() casts to floating-point dtypes only, got {target}: use map")
            return self._map(lambda x: x.to(target) if x.is_floating_point() else x)
        return self._map(lambda x: x.to(target, non_blocking=non_blocking))

    def detach(self) -> Self:
        """The same data, outside the autograd graph."""
        return self._map(Tensor.detach)

    def clone(self) -> Self:
        """A copy that shares no memory."""
        return self._map(Tensor.clone)


Tree: TypeAlias = Tensor | TensorStruct
"""A tensor, or a struct of them: what observations can be."""
