"""What a struct's fields may hold, and when two struct classes fit together.

A field is a tensor, another struct, or a constant: a value with no rows, which is kept as it is.
"""

import dataclasses
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor

StructT = TypeVar("StructT", bound="Struct")

_SCALARS = (type(None), int, float, complex, str, bytes, enum.Enum, np.generic)
_CONSTANTS = (*_SCALARS, torch.dtype, torch.device, torch.Size)


class Struct:
    """`TensorStruct` without its methods, so that the functions behind them can recognise it."""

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


def build(cls: type[StructT], values: Mapping[str, object]) -> StructT:
    """Make a struct from all its fields, even those that its `__init__` does not take."""
    if _needs_constructor(cls):
        fields = dataclasses.fields(cls)  # type: ignore[arg-type]
        return cls(**{field.name: values[field.name] for field in fields if field.init})
    struct = object.__new__(cls)
    struct.__dict__.update(values)
    return struct


def describe(struct: Struct) -> str:
    """A one-line repr, with dtypes and shapes in place of tensors' contents."""
    fields = (f"{name}={_brief(getattr(struct, name))}" for name in field_names(type(struct)))
    return f"{type(struct).__name__}({', '.join(fields)})"


def _brief(value: object) -> str:
    if not isinstance(value, Tensor):
        return repr(value)
    if value.ndim == 0 and value.device.type == "cpu":
        return str(value.detach())
    device = "" if value.device.type == "cpu" else f"@{value.device}"
    return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}{device}"


def check_constant(value: object, name: str) -> None:
    """Refuse a field that has rows we cannot slice, such as an array, a list or a dict."""
    if not isinstance(value, _CONSTANTS) and not callable(value):
        raise TypeError(
            f"{name} must be a tensor, a TensorStruct, a scalar, a string or None, got "
            f"{type(value).__name__}. Convert arrays with torch.as_tensor and dicts with "
            "make_struct."
        )


def check_same_constant(values: Sequence[object], path: str) -> None:
    """Refuse to merge the `values` of a field unless keeping only the first loses nothing."""
    first = values[0]
    for other in values:
        if not isinstance(other, Struct | Tensor):
            check_constant(other, path)
        if _kind(other) is not _kind(first):
            raise TypeError(
                f"{path} is a {type(first).__name__} in one batch and a {type(other).__name__} in "
                "another. Give it the same kind of value in all."
            )
        if _kind(first) is None and first is not other and first != other:
            raise ValueError(
                f"{path} is {first!r} in one batch and {other!r} in another. A value that changes "
                "must be a tensor with one row per item."
            )


def _kind(value: object) -> type | None:
    return next((kind for kind in (Struct, Tensor) if isinstance(value, kind)), None)


def stands_in_for(source: type[Struct], target: type[Struct]) -> bool:
    """Whether a `source` struct, cut down to the fields of `target`, is a true `target`."""
    return {*source._essential_fields} <= {*field_names(target)} <= {*field_names(source)}


def shared_class(structs: Sequence[Struct], path: str) -> type[Struct]:
    """The class that holds what all the `structs` have in common."""
    shared, *others = dict.fromkeys(map(type, structs))
    for other in others:
        shared = _shared_by_two(shared, other, path)
    return shared


def _shared_by_two(first: type[Struct], second: type[Struct], path: str) -> type[Struct]:
    if field_names(first) == field_names(second) and first.__name__ == second.__name__:
        return first  # The same class, or a notebook cell that ran twice.
    for base in first.__mro__:
        has_fields = dataclasses.is_dataclass(base) and field_names(base)
        if has_fields and issubclass(second, base):
            return base
    for smaller, larger in ((first, second), (second, first)):
        if stands_in_for(larger, smaller):
            return smaller
    raise TypeError(
        f"{path} mixes {first.__name__}{field_names(first)} with "
        f"{second.__name__}{field_names(second)}, which share no base class. Use one class."
    )
