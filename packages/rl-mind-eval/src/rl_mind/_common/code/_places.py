"""The globals, closures and class attributes that a piece of the user's code reads."""

import contextlib
import dis
import functools
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

MISSING = object()
"""The value of a place that holds nothing."""

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts"))


class Place(NamedTuple):
    """A variable, wherever it lives. `module` names the module whose global it is, if any."""

    get: Callable[[], Any]
    put: Callable[[Any], object]
    module: str | None = None

    @classmethod
    def item(cls, holder: dict[str, Any], key: str, module: str | None = None) -> "Place":
        return cls(lambda: holder.get(key, MISSING), lambda x: holder.update({key: x}), module)


def is_own_file(file: str) -> bool:
    """Whether `file` belongs neither to Python nor to an installed library."""
    parts = Path(file).parts
    is_installed = "site-packages" in parts or "dist-packages" in parts
    return not (is_installed or any(Path(file).is_relative_to(root) for root in _INSTALLED))


def is_own(module: str | None) -> bool:
    """Whether the module of this name is the user's, or one of the examples."""
    if module is None or module == "__main__" or module.startswith("rl_mind.examples."):
        return True
    package = module.partition(".")[0]
    if package == "rl_mind":
        return False
    for name in (module, package):
        if file := getattr(sys.modules.get(name), "__dict__", {}).get("__file__"):
            return is_own_file(file)
    return package not in sys.stdlib_module_names


def names_in(code: CodeType) -> list[str]:
    """The globals, attributes and imports that `code` or a function inside it mentions."""
    inner = (names_in(const) for const in code.co_consts if isinstance(const, CodeType))
    return list(dict.fromkeys([*code.co_names, *(name for names in inner for name in names)]))


@functools.lru_cache(1024)
def globals_in(code: CodeType) -> tuple[str, ...]:
    """Those of `names_in` that are globals. `config.lr` does not read a global called `lr`."""
    inner = (globals_in(const) for const in code.co_consts if isinstance(const, CodeType))
    kinds = ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME", "STORE_NAME")
    own = [step.argval for step in dis.get_instructions(code) if step.opname in kinds]
    return tuple(dict.fromkeys([*own, *(name for names in inner for name in names)]))


def reach(roots: Iterable[object], methods: Iterable[str] | None = None) -> dict[str, Place]:
    """By label, the places that the user's own code among `roots` reads, directly or not.

    Args:
        roots: Functions, classes, or objects, which stand for their classes.
        methods: Follow only these attributes of classes, and those that the code mentions.
            By default, all are followed.
    """
    places: dict[str, Place] = {}
    waiting, seen, mentioned = list(roots), {}, set(methods or ())
    of_classes: list[tuple[str, str, Place]] = []

    def add(label: str, place: Place) -> None:
        if (value := place.get()) is not MISSING and label not in places:
            places[label] = place
            waiting.append(value)

    while waiting:
        value = waiting.pop()
        if id(value) not in seen:
            seen[id(value)] = value
            waiting += _parts(value)
            if isinstance(value, FunctionType) and is_own(value.__globals__.get("__name__")):
                mentioned.update(names_in(value.__code__))
                for label, place in _read_by(value):
                    # Two closures that one function made have the same labels.
                    while place.module is None and label in places:
                        label += "'"
                    add(label, place)
            elif isinstance(value, type) and is_own(value.__module__):
                of_classes += _attributes(value)
        for name, label, place in () if waiting else of_classes:
            if methods is None or name in mentioned:
                add(label, place)
    return places


def _parts(value: Any) -> list[object]:
    """What else may hold code that `value` runs."""
    if isinstance(value, type):
        return list(value.__bases__)
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, dict | list | tuple) and len(value) <= 1000:
        return [type(value), *(value.values() if isinstance(value, dict) else value)]
    if isinstance(value, FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return [*defaults, vars(value).get("__wrapped__")]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return [type(value), inspect.getattr_static(value, "__wrapped__", None)]


def _read_by(function: FunctionType) -> Iterator[tuple[str, Place]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield f"{name} in {function.__qualname__}", _cell(cell)
    code, namespaces = function.__code__, [function.__globals__]
    for namespace in namespaces:  # It grows by the user's modules, for such as `settings.LR`.
        module = str(namespace.get("__name__"))
        for name in globals_in(code) if namespace is namespaces[0] else names_in(code):
            if name in namespace and not name.startswith("__"):
                yield f"{module}.{name}", Place.item(namespace, name, module)
                inner = namespace[name]
                is_own_module = isinstance(inner, ModuleType) and is_own(inner.__name__)
                if is_own_module and all(vars(inner) is not x for x in namespaces):
                    namespaces.append(vars(inner))


def _cell(cell: CellType) -> Place:
    def get() -> object:
        with contextlib.suppress(ValueError):  # It has no value yet.
            return cell.cell_contents
        return MISSING

    return Place(get, functools.partial(setattr, cell, "cell_contents"))


def _attributes(cls: type) -> Iterator[tuple[str, str, Place]]:
    for name, value in vars(cls).items():
        # Python adds data of its own to a class, and `dataclass` methods that have no file.
        file = getattr(getattr(value, "__code__", None), "co_filename", "<string>")
        if not name.startswith(("__", "_abc_")) or (file != "<string>" and is_own_file(file)):
            get = functools.partial(vars(cls).get, name, MISSING)
            place = Place(get, functools.partial(setattr, cls, name), cls.__module__)
            yield name, f"{cls.__module__}.{cls.__qualname__}.{name}", place
