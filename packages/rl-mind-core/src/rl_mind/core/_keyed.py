"""Structs made from mappings, such as Dict observations: one class per list of keys."""

import dataclasses
import functools
import keyword
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from rl_mind.core._fields import build, field_names
from rl_mind.core._struct import TensorStruct


class KeyedStruct(TensorStruct):
    """A struct whose fields are also reached by key: `obs["a-b"]`."""

    _fields_by_key: ClassVar[dict[Any, str]]

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, str):
            return super().__getitem__(index)
        if index not in self._fields_by_key:
            raise KeyError(f"no key {index!r}; the keys are {list(self._fields_by_key)}")
        return getattr(self, self._fields_by_key[index])

    def __reduce__(self) -> tuple[Any, ...]:
        # The class has no importable name, so a new process makes it again from the keys.
        return make_struct, (keyed_items(self),)


def keyed_items(struct: TensorStruct) -> dict[Any, Any]:
    """A struct's fields by their original keys."""
    if isinstance(struct, KeyedStruct):
        return {key: getattr(struct, name) for key, name in struct._fields_by_key.items()}
    return {name: getattr(struct, name) for name in field_names(type(struct))}


def make_struct(items: Mapping[Any, Any]) -> TensorStruct:
    """Make a struct with one field per key. Nested mappings become nested structs.

    This is the form of Dict observations, and a way to build Dict actions. A field is reached as
    `struct.key` or `struct["key"]`; keys that cannot be attributes (`a-b`, `class`, `set_`) have
    only the second form. The same keys always give the same class, in any process.
    """
    cls = _class_for(tuple(items))
    values = (make_struct(x) if isinstance(x, Mapping) else x for x in items.values())
    return build(cls, dict(zip(field_names(cls), values, strict=True)))


def tuple_key(position: int) -> str:
    """The field that holds one element of a Tuple space."""
    return f"item_{position}"


@functools.cache
def _class_for(keys: tuple[Any, ...]) -> type[KeyedStruct]:
    names: dict[Any, str] = {}
    for key in keys:
        name = str(key)
        if not _can_be_field(key):
            name = "key_" + re.sub(r"\W", "_", name, flags=re.ASCII)
            while name in keys or name in names.values():
                name += "_"
        names[key] = name
    return dataclasses.make_dataclass(
        "Observation",
        # An explicit `field()`, or the method `map` would be the default of a key named `map`.
        [(name, Any, dataclasses.field()) for name in names.values()],
        bases=(KeyedStruct,),
        namespace={"_fields_by_key": names},
        frozen=True,
    )


def _can_be_field(key: object) -> bool:
    return (
        isinstance(key, str)
        and key.isidentifier()
        and not keyword.iskeyword(key)
        and not key.startswith("__")
        and key not in ("cat", "stack", "set_", "mro", "_map", "_fields_by_key")
    )
