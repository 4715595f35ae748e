"""A griffe extension for the reference: a class built by `__new__` shows that signature."""

from typing import Any

import griffe


class NewAsConstructor(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **kwargs: Any) -> None:
        if "__new__" in cls.members and "__init__" not in cls.members:
            cls.members["__init__"] = cls.members["__new__"]
