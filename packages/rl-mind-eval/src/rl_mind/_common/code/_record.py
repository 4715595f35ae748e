"""A digest of each part of the code behind a result, to notice when one has changed."""

import ast
import contextlib
import dataclasses
import dis
import functools
import hashlib
import inspect
import json
import os
import re
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from enum import Enum
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .._content import content
from ._files import imported_files, modules_named_in
from ._places import is_own, names_in, reach

CodeRecord = dict[str, str]
"""Digests, by the name of a file, a function or a variable."""

SWEEPS_CODE: ContextVar[CodeRecord | None] = ContextVar("code", default=None)
"""In a sweep's call of `train`, the code that its result will be credited to."""


def record_of(train: Callable[..., object], config: object) -> CodeRecord:
    """What `train` reaches, and the user's files that this imports, as they are on the disk.

    The script that was started counts only as far as `train` reaches, so that it can be edited to
    add seeds, configs and figures.
    """
    values, modules = reached(train, config)
    files = imported_files(modules, on_disk=True)
    record = {path: source_digest(source) for path, source in files.items()}
    # Another file's `train` may have the same text, and nothing else under the same labels.
    if (home := getattr(train, "__module__", None)) not in (None, "__main__") and is_own(home):
        record["the module of train"] = digest_of(home)
    for label, value in values.items():
        with contextlib.suppress(TypeError, RecursionError):  # It has no content to compare.
            if (data := _comparable(value)) is not None:
                record[label] = digest_of(content(data, label))
    for leaf in _leaves(config):
        if isinstance(leaf, str | PurePath) and os.path.isfile(leaf):  # noqa: PTH113
            with Path(leaf).open("rb") as file:
                record[f"the file {leaf}"] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return record


def edited_since_import(train: Callable[..., object], config: object) -> list[str]:
    """The files of `record_of` that this process holds in an earlier form."""
    modules = reached(train, config)[1]
    loaded, on_disk = imported_files(modules), imported_files(modules, on_disk=True)
    return changes(*({x: source_digest(y) for x, y in each.items()} for each in (loaded, on_disk)))


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """The parts that differ. One that came or went shows as a change in the code that uses it."""
    return [label for label, digest in old.items() if new.get(label, digest) != digest]


def digest_of(data: object) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def reached(train: Callable[..., object], config: object) -> tuple[dict[str, object], list[str]]:
    """By label, the functions and the variables that count; and the modules that they are from."""
    roots = [train, config, *_leaves(config)]
    places = reach(roots)
    texts = _texts([*roots, *(place.get() for place in places.values())])
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    for spec in (registry[text] for text in texts if text in registry):
        module, _, name = str(spec.entry_point).partition(":")
        roots += [spec.entry_point, getattr(sys.modules.get(module), name, None)]
    values: dict[str, object] = {"train": train}
    values |= {f"config {n}": x for n, x in enumerate(_leaves(config)) if callable(x)}
    modules = modules_named_in(texts)
    for label, place in reach(roots).items():
        value = place.get()
        modules.append(place.module or "")
        # In an imported file, whose text counts too, an empty variable is a cache yet to be filled.
        is_empty = value is None or (isinstance(value, dict | list) and not value)
        if place.module in (None, "__main__") or not is_empty:
            values[label] = value
        if isinstance(value, FunctionType) and hasattr(value, "__wrapped__"):  # By a decorator.
            values[f"the body of {label}"] = inspect.unwrap(value)
        modules += [value.__name__] if isinstance(value, ModuleType) else []
    for function in (x for x in values.values() if isinstance(x, FunctionType)):
        imports = _imported_by(function.__code__) if is_own(function.__module__) else []
        modules += [function.__module__, *imports]
    return values, [module for module in modules if module]


def _imported_by(code: CodeType) -> list[str]:
    """The modules that a function imports as it runs, and some names that are none."""
    found = [x.argval for x in dis.get_instructions(code) if x.opname == "IMPORT_NAME" and x.argval]
    found += [f"{module}.{name}" for module in found for name in names_in(code)]
    inner = (_imported_by(const) for const in code.co_consts if isinstance(const, CodeType))
    return found + [name for names in inner for name in names]


def _comparable(value: Any, depth: int = 6) -> object:
    """A function as its bytecode, plain data as it is, and any other object by what it holds."""
    if not depth:
        return None
    inner = functools.partial(_comparable, depth=depth - 1)
    if isinstance(value, functools.partial):
        return [inner(x) for x in (value.func, *value.args, *value.keywords.values())]
    if isinstance(value, MethodType):
        return [inner(value.__func__), inner(value.__self__)]
    value = value.__func__ if isinstance(value, staticmethod | classmethod) else value
    if isinstance(value, FunctionType):
        code, doc = value.__code__, value.__doc__
        if not is_own(value.__globals__.get("__name__")):
            return f"{value.__module__}.{value.__qualname__}"
        constants = tuple(None if x is doc else x for x in code.co_consts)
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return [code.replace(co_consts=constants), [inner(x) for x in defaults]]
    if isinstance(value, type):  # With its methods' names, since a new one may override another.
        own = [vars(base) for base in value.__mro__ if is_own(base.__module__)]
        methods = [name for each in own for name, x in each.items() if isinstance(x, FunctionType)]
        return [[base.__qualname__ for base in value.__mro__], sorted(methods)]
    leaves = list(_leaves(value))
    if all(map(_is_plain, leaves)):
        return [value]
    if leaves[0] is not value:
        return [inner(x) for x in leaves]
    if weights_of := getattr(type(value), "state_dict", None):
        return [repr(value), dict(weights_of(value))] if callable(value) else None
    is_holder = is_own(type(value).__module__) or isinstance(value, Namespace | SimpleNamespace)
    if is_holder and not isinstance(value, Enum):
        return {name: inner(x) for name, x in getattr(value, "__dict__", {}).items()}
    # Such as a dtype, a space or `torch.abs`. A library's other objects, like loggers, are tools.
    is_named = isinstance(value, Enum | PurePath | np.ufunc | np.dtype) or inspect.isbuiltin(value)
    if is_named or type(value).__module__.startswith(("torch", "gymnasium.spaces")):
        return re.sub(r" at 0x\w+", "", repr(value))
    return None


def _is_plain(value: object) -> bool:
    is_tensor = type(value).__module__ == "torch" and hasattr(value, "shape")
    return is_tensor or isinstance(
        value, int | float | str | bytes | set | frozenset | np.ndarray | np.generic | None
    )


def _leaves(value: Any, depth: int = 8) -> Iterator[object]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    if depth and isinstance(value, dict | list | tuple | deque):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item, depth - 1)
    else:
        yield value


def _texts(values: Iterable[object]) -> list[str]:
    """The strings among `values` and in their code."""
    found = []
    for leaf in _leaves(list(values)):
        code = leaf.__code__ if isinstance(leaf, FunctionType) else leaf
        if isinstance(code, CodeType):
            found += _texts(code.co_consts)
        elif isinstance(leaf, str):
            found.append(leaf)
    return found


@functools.lru_cache(1024)
def source_digest(source: bytes) -> str:
    """The same whatever the comments, the docstrings and the layout."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return digest_of(source.hex())
    bodies = (getattr(node, "body", None) for node in ast.walk(tree))
    for body in (x for x in bodies if isinstance(x, list)):
        texts = [x for x in body if isinstance(x, ast.Expr) and isinstance(x.value, ast.Constant)]
        body[:] = [x for x in body if x not in texts]
    return digest_of(ast.dump(tree))
