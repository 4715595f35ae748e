"""Structs as torch pytrees, so that `vmap`, `compile` and `export` see their tensors."""

from collections.abc import Iterable
from typing import Any

from torch import Tensor
from torch.utils import _pytree as pytree

from rl_mind.core._fields import Struct, build, field_names

# A node's static part: its class, the names of its children, and its constants.
_Context = tuple[type[Struct], tuple[str, ...], tuple[tuple[str, object], ...]]


def register_pytree(cls: type[Struct]) -> None:
    pytree.register_pytree_node(cls, _flatten, _unflatten, flatten_with_keys_fn=_flatten_with_keys)


def _flatten(struct: Struct) -> tuple[list[object], _Context]:
    values = {name: getattr(struct, name) for name in field_names(type(struct))}
    placeholders = vars(struct).get("_placeholders", ())
    children = {
        name: x
        for name, x in values.items()
        if isinstance(x, Struct | Tensor) or name in placeholders
    }
    constants = tuple((name, x) for name, x in values.items() if name not in children)
    return list(children.values()), (type(struct), tuple(children), constants)


def _flatten_with_keys(struct: Struct) -> tuple[list[tuple[Any, object]], _Context]:
    children, context = _flatten(struct)
    return list(zip(map(pytree.GetAttrKey, context[1]), children, strict=True)), context


def _unflatten(children: Iterable[object], context: _Context) -> Struct:
    cls, names, constants = context
    values = dict(zip(names, children, strict=True))
    struct = build(cls, values | dict(constants))
    # `vmap` and others put numbers where tensors were, and must find them as leaves again.
    if placeholders := [name for name, x in values.items() if not isinstance(x, Struct | Tensor)]:
        vars(struct)["_placeholders"] = placeholders
    return struct
