"""A read-only-looking attribute that older programs may already use for something else."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

ValueT = TypeVar("ValueT")


class Replaceable(Generic[ValueT]):
    """Like `property`, except that assigning the name hides it instead of raising an error."""

    def __init__(self, getter: Callable[[Any], ValueT]) -> None:
        self._getter = getter
        self.__doc__ = getter.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> ValueT:
        return self if instance is None else self._getter(instance)  # type: ignore[return-value]
