"""`TensorStruct`: a frozen dataclass of tensors that behaves like one batch."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from rl_mind.core._assign import assign
from rl_mind.core._tree import Node, build, copy_tree, count_rows, field_names, join, map_tensors


class TensorStruct(Node):
    """Base of frozen dataclasses whose fields share a leading dimension.

    A field is a tensor or another struct. Scalars, strings and `None` ride along unchanged.

    Example:
        >>> @dataclasses.dataclass(frozen=True)
        ... class Pair(TensorStruct):
        ...     obs: Tensor
        ...     reward: Tensor
        >>> Pair(torch.zeros(8, 3), torch.zeros(8))[:2]
        Pair(obs=float32[2, 3], reward=float32[2])
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # `@dataclass` writes a long repr unless the class has one of its own.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]
        for name in vars(cls).get("__annotations__", ()):
            # `@dataclass` would take the method `map` for the default of a field named `map`.
            if name in vars(TensorStruct) and name not in vars(cls):
                setattr(cls, name, dataclasses.field())
        pytree.register_pytree_node(
            cls, _flatten, _unflatten, flatten_with_keys_fn=_flatten_with_keys
        )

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
        return join(torch.cat, list(items), cls.__name__)

    @classmethod
    def stack(cls, items: Sequence[Self]) -> Self:
        """Stack along a new leading dimension. Mixed classes give their common base."""
        return join(torch.stack, list(items), cls.__name__)

    def set_(self, index: Any, value: Self) -> None:
        """Write `value` at `index`, in place and outside autograd: all fields or none.

        Shapes must match exactly. If `index` repeats a row, its last value wins.
        """
        assign(self, index, value)

    def map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        """Apply `fn` to every tensor."""
        return map_tensors(fn, self)

    def _map(self, fn: Callable[[Tensor], Tensor]) -> Self:
        return map_tensors(fn, self)

    def to(self, target: torch.device | str | torch.dtype, *, non_blocking: bool = False) -> Self:
        """Move to a device, or cast the floating-point tensors (flags and indices stay)."""
        if isinstance(target, torch.dtype):
            if not target.is_floating_point:
                raise TypeError(f"to() casts to floating-point dtypes only, got {target}: use map")
            return map_tensors(lambda x: x.to(target) if x.is_floating_point() else x, self)
        return map_tensors(lambda x: x.to(target, non_blocking=non_blocking), self)

    def detach(self) -> Self:
        """The same data, outside the autograd graph."""
        return map_tensors(Tensor.detach, self)

    def clone(self) -> Self:
        """A copy that shares no memory."""
        return copy_tree(self)


def describe(record: object) -> str:
    """A one-line repr of a dataclass, with dtypes and shapes in place of tensors' contents."""
    fields = (f"{name}={_brief(getattr(record, name))}" for name in field_names(type(record)))
    return f"{type(record).__name__}({', '.join(fields)})"


def _brief(value: object) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    if value.ndim == 0 and value.device.type == "cpu":
        return str(value.detach())
    device = "" if value.device.type == "cpu" else f"@{value.device}"
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{device}"


# A pytree node's static part: its class, the names of its children, and its riders.
_Context = tuple[type[TensorStruct], tuple[str, ...], tuple[tuple[str, Any], ...]]


def _flatten(struct: TensorStruct) -> tuple[list[Any], _Context]:
    values = {name: getattr(struct, name) for name in field_names(type(struct))}
    placeholders = vars(struct).get("_placeholders", ())
    children = {
        name: x
        for name, x in values.items()
        if isinstance(x, Node | Tensor) or name in placeholders
    }
    riders = tuple((name, x) for name, x in values.items() if name not in children)
    return list(children.values()), (type(struct), tuple(children), riders)


def _flatten_with_keys(struct: TensorStruct) -> tuple[list[tuple[Any, Any]], _Context]:
    children, context = _flatten(struct)
    return list(zip(map(pytree.GetAttrKey, context[1]), children, strict=True)), context


def _unflatten(children: Iterable[Any], context: _Context) -> TensorStruct:
    cls, names, riders = context
    values = dict(zip(names, children, strict=True))
    struct = build(cls, values | dict(riders))
    # `vmap` and others put numbers where tensors were, and must find them as leaves again.
    if placeholders := [name for name, x in values.items() if not isinstance(x, Node | Tensor)]:
        vars(struct)["_placeholders"] = placeholders
    return struct
