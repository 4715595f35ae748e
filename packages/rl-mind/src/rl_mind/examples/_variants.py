"""Examples that are written as their differences from a parent: running and copying them.

Run folders hold the text of a variant, so `variant_of` must stay where it is.
"""

import ast
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

TrainT = TypeVar("TrainT", bound=Callable[..., object])


def variant_of(train: TrainT, namespace: dict[str, Any]) -> TrainT:
    """The parent's `train`, which uses the definitions in `namespace` in place of the parent's."""
    for name, value in train.__globals__.items():
        if not name.startswith("__"):
            namespace.setdefault(name, value)
    return cast(TrainT, FunctionType(train.__code__, namespace))


def standalone_source(file: Path) -> str:
    """An example's text. For a variant, that is its parent's, with its own definitions put in."""
    own = _Source(file)
    if (config := own.definitions.get("Config")) is None or "variant_of(" not in own.text:
        return own.text
    assert isinstance(config, ast.ClassDef)
    parent = _Source(file.with_stem(ast.unparse(config.bases[0]).partition(".")[0]))
    text = parent.text.replace(parent.of(parent.tree.body[0]), own.of(own.tree.body[0]))
    for module, node in parent.imports.items():
        names = {x.name for each in (node, own.imports.get(module, node)) for x in each.names}
        text = text.replace(parent.of(node), f"from {module} import {', '.join(sorted(names))}\n")
    for name, ours in own.definitions.items():
        old = parent.definitions[name]
        new = _joined_config(parent, old, own, ours) if ours is config else own.of(ours)
        text = text.replace(parent.of(old), new.replace(f"{parent.name}.", ""))
    return text


class _Source:
    def __init__(self, file: Path) -> None:
        self.name, self.text = file.stem, file.read_text("utf-8")
        self.tree = ast.parse(self.text)
        self.imports = {x.module: x for x in self.tree.body if isinstance(x, ast.ImportFrom)}
        kinds = ast.ClassDef, ast.FunctionDef
        self.definitions = {x.name: x for x in self.tree.body if isinstance(x, kinds)}

    def of(self, first: ast.stmt, last: ast.stmt | None = None) -> str:
        """The whole lines from one statement to another."""
        lines = self.text.splitlines(keepends=True)
        return "".join(lines[first.lineno - 1 : (last or first).end_lineno])


def _joined_config(parent: _Source, old: Any, own: _Source, new: Any) -> str:
    """The variant's docstring and name, then the fields of both."""
    head = parent.of(old).replace(parent.of(*old.body[:2]), own.of(*new.body[:2]))
    return head + own.of(new.body[2], new)
