"""The user's own files that a program imports."""

import ast
import contextlib
import functools
import importlib.util
import re
import sys
from collections.abc import Iterable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from ._places import is_own_file

Files = dict[str, bytes]
"""Source files, by their path from where they are imported, such as `nets/mlp.py`."""

# A file may be edited after its import. A reload gives the module a new spec.
_first_seen: dict[str, tuple[object, bytes]] = {}


def loaded_source(namespace: Mapping[str, Any]) -> bytes:
    """The file of the module with these globals, as near to its import as we have seen it."""
    file, spec = namespace.get("__file__"), namespace.get("__spec__")
    if file not in _first_seen or spec is None or _first_seen[file][0] is not spec:
        if not (file and Path(file).is_file()):
            return b""
        _first_seen[file] = spec, Path(file).read_bytes()
    return _first_seen[str(file)][1]


def imported_files(
    modules: Iterable[str], scripts: Iterable[Mapping[str, Any]] = (), *, on_disk: bool = False
) -> Files:
    """The user's files among `modules`, and all that they or the `scripts` import, even lazily.

    Args:
        modules: Names. Those of libraries, and those that name no module, are passed over.
        scripts: The globals of modules whose own files are not wanted.
        on_disk: Give each file as it is now, even if it was imported before an edit.
    """
    waiting, seen, files = list(modules), {"__main__"}, {}
    for script in scripts:
        waiting += _imports(loaded_source(script), script.get("__package__"))
    while waiting:
        if (name := waiting.pop()) in seen or name.startswith(("rl_mind.", "rl_mind_")):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0] or name)
        if file := _own_file(name):
            is_package = file.stem == "__init__"
            source = loaded_source(vars(sys.modules[name])) if name in sys.modules else None
            source = file.read_bytes() if on_disk or source is None else source
            files[name.replace(".", "/") + ("/__init__.py" if is_package else ".py")] = source
            waiting += _imports(source, name if is_package else name.rpartition(".")[0])
    return dict(sorted(files.items()))


def modules_named_in(texts: Iterable[str]) -> list[str]:
    """The modules that settings may name: as `myenv:Point-v0` does, or by a registered id."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    names = []
    for text in texts:
        module, colon, env_id = text.rpartition(":")
        entry = getattr(registry.get(env_id), "entry_point", None)
        names += [module] if colon else [text] if text in sys.modules else []
        names.append(module_of_entry(entry))
    return [name for name in names if re.fullmatch(r"\w+(\.\w+)*", name)]


def module_of_entry(entry_point: object) -> str:
    """The module of a Gymnasium entry point, which is a text such as `myenv:Point` or a class."""
    if isinstance(entry_point, str):
        return entry_point.partition(":")[0]
    return getattr(entry_point, "__module__", "")


def _own_file(name: str) -> Path | None:
    """Found without importing it."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if name not in sys.modules:
        spec, path = None, None
        for part in name.split("."):
            if (spec := PathFinder.find_spec(part, path)) is None:
                return None
            path = [str(Path(folder, part)) for folder in (sys.path if path is None else path)]
        file = spec and spec.origin
    if not (file and file.endswith(".py") and name != "rl_mind" and is_own_file(file)):
        return None
    return Path(file) if Path(file).is_file() else None


@functools.lru_cache(1024)
def _imports(source: bytes, package: str | None) -> tuple[str, ...]:
    names = []
    with contextlib.suppress(SyntaxError, ValueError):  # Importing it will say so.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                # Gymnasium imports an entry point, and the start of an id like `myenv:Point-v0`.
                names += re.findall(r"^(\w+(?:\.\w+)*):[\w./-]+$", node.value)
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):  # A relative import, outside a package.
                    relative = "." * node.level + (node.module or "")
                    base = importlib.util.resolve_name(relative, package)
                    names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return tuple(names)
