"""A computed attribute whose name older programs may already use for something of their own."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

ValueT = TypeVar("ValueT")


class overridable_property(Generic[ValueT]):
    """Like `property`, except that assigning the name hides it instead of raising an error."""

    def __init__(self, getter: Callable[[Any], ValueT]) -> None:
        self._getter = getter

    def __get__(self, instance: object, owner: type | None = None) -> ValueT:
        return self if instance is None else self._getter(instance)  # type: ignore[return-value]
