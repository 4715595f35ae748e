"""Trees as plain dicts, so that a `state_dict` loads without unpickling any class."""

import enum
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from rl_mind.core._fields import build, field_names
from rl_mind.core._keyed import KeyedStruct, keyed_items, make_struct
from rl_mind.core._struct import TensorStruct

StateDict: TypeAlias = dict[str, Any]
"""An object's state as plain data, which a checkpoint can hold."""


def to_plain(tree: object) -> Any:
    """Turn structs into dicts of their class's name and fields. Tensors are not copied."""
    if isinstance(tree, enum.Enum):
        raise TypeError(f"a struct field holds {tree!r}, which cannot be saved: use its value")
    if not isinstance(tree, TensorStruct):
        return tree
    fields = {key: to_plain(value) for key, value in keyed_items(tree).items()}
    if isinstance(tree, KeyedStruct):
        return {"fields": fields}
    return {"class": type(tree).__name__, "module": type(tree).__module__, "fields": fields}


def from_plain(plain: object, *, strict: bool = True) -> Any:
    """Undo `to_plain`. Classes are looked up among those already defined, never imported.

    One that is not found is an error, or unless `strict` gives way to `make_struct`.
    """
    if not isinstance(plain, Mapping):
        return plain
    fields = {key: from_plain(value, strict=strict) for key, value in plain["fields"].items()}
    if "class" not in plain:
        return make_struct(fields)
    matches = [
        cls
        for cls in _subclasses(TensorStruct)
        if cls.__name__ == plain["class"] and set(field_names(cls)) == set(fields)
    ]
    if not matches and not strict:
        return make_struct(fields)
    if not matches:
        raise ValueError(
            f"the saved state holds a struct {plain['class']}{tuple(fields)} from "
            f"{plain['module']}, and no such class is defined. Define or import it before loading."
        )
    # The module only breaks ties: a script's class may have moved, or be imported this time.
    in_module = [cls for cls in matches if cls.__module__ == plain["module"]]
    return build((in_module or matches)[-1], fields)


def _subclasses(cls: type[TensorStruct]) -> Iterator[type[TensorStruct]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def check_settings(owner: object, state: Mapping[str, Any], **settings: object) -> None:
    """Refuse a state that another kind of object saved, or one with other `settings`."""
    name = type(owner).__name__
    for key, value in settings.items():
        if key not in state:
            raise ValueError(f"this is not the state of a {name}: it has no {key!r}")
        if state[key] != value:
            raise ValueError(
                f"the state was saved with {key}={state[key]!r}, but this {name} has "
                f"{key}={value!r}. Build it as in the run that saved the state."
            )
