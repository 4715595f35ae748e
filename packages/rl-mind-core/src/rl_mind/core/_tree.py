"""Walks over trees: a tree is a tensor, or a struct whose fields are trees or riders.

The library calls these functions rather than a struct's methods, because they also take a bare
tensor, and because a field may be named like a method (`obs.map`).
"""

import dataclasses
import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

TreeT = TypeVar("TreeT")
NodeT = TypeVar("NodeT", bound="Node")

# Values with no rows, which operations carry along untouched.
_SCALARS = (type(None), int, float, complex, str, bytes, enum.Enum, np.generic)
_RIDERS = (*_SCALARS, torch.dtype, torch.device, torch.Size)


class Node:
    """What the walks descend into. `TensorStruct` is its public face."""

    _essential_fields: ClassVar[tuple[str, ...]] = ()
    """Fields without which the others would mean something else, so they are never dropped."""


def _field_names(cls: type) -> tuple[str, ...]:
    if not dataclasses.is_dataclass(cls):
        raise TypeError(f"{cls.__name__} has no fields: decorate it with @dataclass(frozen=True)")
    return tuple(field.name for field in dataclasses.fields(cls))


def _has_constructor_logic(cls: type) -> bool:
    return hasattr(cls, "__post_init__") or any(vars(x).get("__slots__") for x in cls.__mro__)


# Asked on every step, so cached per class.
field_names: Callable[[type], tuple[str, ...]] = functools.cache(_field_names)
_needs_constructor: Callable[[type], bool] = functools.cache(_has_constructor_logic)


def build(cls: type[NodeT], values: dict[str, Any]) -> NodeT:
    """Make a struct from all its fields, several times faster than a frozen `__init__`."""
    if _needs_constructor(cls):
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return cls(**{field.name: values[field.name] for field in fields if field.init})
    node = object.__new__(cls)
    node.__dict__.update(values)
    return node


def check_rider(value: object, name: str) -> None:
    """Refuse a field that has rows we cannot slice, such as an array, a list or a dict."""
    if not isinstance(value, _RIDERS) and not callable(value):
        raise TypeError(
            f"{name} must be a tensor, a TensorStruct, a scalar, a string or None, got "
            f"{type(value).__name__}. Convert arrays with torch.as_tensor and dicts with "
            "make_struct."
        )


def map_tensors(fn: Callable[[Tensor], Tensor], tree: TreeT) -> TreeT:
    """Apply `fn` to every tensor of `tree`, keeping its structure."""
    if not isinstance(tree, Node):
        if isinstance(tree, Tensor):
            return fn(tree)  # type: ignore[return-value]
        check_rider(tree, "the data")
        return tree
    cls = type(tree)
    values = {}
    for name in field_names(cls):
        value = getattr(tree, name)
        if isinstance(value, Tensor):
            value = fn(value)
        elif isinstance(value, Node):
            value = map_tensors(fn, value)
        else:
            check_rider(value, f"{cls.__name__}.{name}")
        values[name] = value
    return build(cls, values)


def copy_tree(tree: TreeT) -> TreeT:
    """A copy of `tree` that shares no memory with it."""
    return tree.clone() if type(tree) is Tensor else map_tensors(Tensor.clone, tree)  # type: ignore[attr-defined]


def named_tensors(tree: object, path: str = "") -> list[tuple[str, Tensor]]:
    """Every tensor of `tree`, with its dotted path."""
    if isinstance(tree, Node):
        prefix = f"{path}." if path else ""
        return [
            pair
            for name in field_names(type(tree))
            for pair in named_tensors(getattr(tree, name), prefix + name)
        ]
    if isinstance(tree, Tensor):
        return [(path, tree)]
    check_rider(tree, path or "the data")
    return []


def count_rows(tree: object) -> int:
    """The leading dimension that all the tensors of `tree` share."""
    tensors = named_tensors(tree)
    if not tensors:
        raise TypeError(f"{type(tree).__name__} holds no tensor, so it has no length")
    first_name, first = tensors[0]
    for name, tensor in tensors:
        if tensor.ndim == 0:
            raise TypeError(
                f"{name or 'the data'} has no batch dimension. Take one row as a batch with "
                "data[i : i + 1], or add the dimension with data[None]."
            )
        if tensor.shape[0] != first.shape[0]:
            raise ValueError(
                f"all fields must have the same number of rows, but {first_name} has "
                f"{first.shape[0]} and {name} has {tensor.shape[0]}"
            )
    return first.shape[0]


def stands_in_for(source: type, target: type) -> bool:
    """Whether a `source` struct, cut down to the fields of `target`, is a true `target`."""
    needed = {*field_names(target)}
    return {*getattr(source, "_essential_fields", ())} <= needed <= {*field_names(source)}


def shared_class(first: type, second: type, path: str) -> type:
    """The class that holds what two struct classes have in common."""
    if field_names(first) == field_names(second) and first.__name__ == second.__name__:
        return first  # The same class, or a notebook cell that ran twice.
    for base in first.__mro__:
        if issubclass(second, base) and dataclasses.is_dataclass(base) and field_names(base):
            return base
    for smaller, larger in ((first, second), (second, first)):
        if stands_in_for(larger, smaller):
            return smaller
    raise TypeError(
        f"{path} mixes {first.__name__}{field_names(first)} with "
        f"{second.__name__}{field_names(second)}, which share no base class. Use one class."
    )


def check_same_rider(first: object, other: object, path: str) -> None:
    """Refuse to merge values of a field unless keeping only the first loses nothing."""
    check_rider(first if isinstance(other, Node | Tensor) else other, path)
    if isinstance(first, Node | Tensor) or isinstance(other, Node | Tensor):
        raise TypeError(mixed_kinds(first, other, path))
    if first is not other and first != other:
        raise ValueError(
            f"{path} is {first!r} in one batch and {other!r} in another. A value that changes "
            "must be a tensor with one row per item."
        )


def mixed_kinds(first: object, other: object, path: str) -> str:
    """The message for a field that holds different kinds of things in two batches."""
    return (
        f"{path} is a {type(first).__name__} in one batch and a {type(other).__name__} in "
        "another. Give it the same kind of value in all."
    )


def join(fn: Callable[[list[Tensor]], Tensor], trees: Sequence[TreeT], path: str) -> TreeT:
    """Merge trees tensor by tensor, with `torch.cat` or `torch.stack` as `fn`."""
    items: list[Any] = list(trees)
    if not items:
        raise ValueError(f"cannot {fn.__name__} an empty list of {path}: give at least one item")
    first = items[0]
    if not isinstance(first, Node | Tensor):
        for other in items:
            check_same_rider(first, other, path)
        return trees[0]

    cls: type = type(first)
    for other_cls in dict.fromkeys(map(type, items)):
        if not issubclass(other_cls, Node if isinstance(first, Node) else Tensor):
            other = next(item for item in items if type(item) is other_cls)
            raise TypeError(mixed_kinds(first, other, path))
        if other_cls is not cls and isinstance(first, Node):
            cls = shared_class(cls, other_cls, path)

    joined: Any
    if isinstance(first, Node):
        values = {
            name: join(fn, [getattr(item, name) for item in items], f"{path}.{name}")
            for name in field_names(cls)
        }
        joined = build(cls, values)
    else:
        try:
            joined = fn(items)
        except RuntimeError as error:
            shapes = list(dict.fromkeys(tuple(item.shape) for item in items))
            raise ValueError(f"cannot {fn.__name__} {path} of shapes {shapes}: {error}") from None
    result: TreeT = joined
    return result
