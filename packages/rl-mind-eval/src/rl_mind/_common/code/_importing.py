"""Loading a script and its own files, whatever other files of their names are loaded already."""

import contextlib
import hashlib
import sys
import traceback
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from .._errors import UsageError
from ._files import Files, loaded_source, module_of_entry
from ._places import is_own

_loading: ContextVar[Path | None] = ContextVar("loading", default=None)


def script_module(source: bytes, path: Path, package: str | None = None) -> ModuleType:
    """Run `source`, which was read from `path`, as a new module that is not `__main__`.

    Raises:
        UsageError: It is no Python program, or it raised an error.
    """
    try:
        code = compile(source, path, "exec")
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is not a Python program: {error}.") from None
    name = f"rl_mind_script_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}"
    module = sys.modules[name] = ModuleType(name)  # Dataclasses and pickle look their module up.
    module.__file__, module.__package__ = str(path), package
    with loading(path):
        exec(code, vars(module))
    return module


@contextlib.contextmanager
def loading(path: Path) -> Iterator[None]:
    """The block imports the file at `path`. Its errors become a `UsageError` with the line."""
    token = _loading.set(path)
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        lines = [
            x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == str(path)
        ]
        line = lines[0] if lines else getattr(error, "lineno", 1)
        remedy = 'Repair it, or move what only a run needs under `if __name__ == "__main__":`'
        if isinstance(error, ModuleNotFoundError):
            remedy = "Install that module, or go to the folder that has it (to play, with --trust)"
        raise UsageError(
            f"{path}, line {line} raised {type(error).__name__}: {error}. {remedy}."
        ) from error
    finally:
        _loading.reset(token)


def refuse_while_loading() -> None:
    """Keep a script that lacks its guard from training when it is only played or checked."""
    if path := _loading.get():
        raise UsageError(
            f"{path} starts to train when it is imported. Put that under "
            '`if __name__ == "__main__":`, in your own file too.'
        )


@contextlib.contextmanager
def fresh_modules(packages: Collection[str]) -> Iterator[None]:
    """In the block, the user's modules under these top-level names are imported anew.

    Afterwards they, and the environments that they registered, are as before.
    """

    def is_among(name: str) -> bool:
        return name.partition(".")[0] in packages and name != "__main__" and is_own(name)

    hidden = {name: sys.modules.pop(name) for name in list(filter(is_among, list(sys.modules)))}
    import gymnasium

    registered = dict(gymnasium.registry)
    try:
        yield
    finally:
        for env_id, spec in list(gymnasium.registry.items()):
            if env_id not in registered and is_among(module_of_entry(spec.entry_point)):
                del gymnasium.registry[env_id]
        gymnasium.registry.update(registered)
        for name in list(filter(is_among, list(sys.modules))):
            del sys.modules[name]
        sys.modules.update(hidden)


@contextlib.contextmanager
def served_from(files: Files, folder: Path) -> Iterator[None]:
    """In the block, `files`, which were read from `folder`, are what their names import."""
    finder = _Finder(files, folder)
    loaded = {path: sys.modules.get(_name_of(path)) for path in files}
    if all(module and loaded_source(vars(module)) == files[x] for x, module in loaded.items()):
        yield
        return
    with fresh_modules({_name_of(path).partition(".")[0] for path in files}):
        sys.meta_path.insert(0, finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)


def _name_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


class _Finder(MetaPathFinder, Loader):
    """Runs the very bytes that were checked, and so nothing else that lies in the folder."""

    def __init__(self, files: Files, folder: Path) -> None:
        self._files, self._folder = files, folder
        self._paths = {_name_of(path): path for path in files}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        has_parts = any(other.startswith(f"{name}.") for other in self._paths)
        is_package = has_parts or self._paths.get(name, "").endswith("/__init__.py")
        found = is_package or name in self._paths
        return ModuleSpec(name, self, is_package=is_package) if found else None

    def exec_module(self, module: ModuleType) -> None:
        if (path := self._paths.get(module.__name__)) is not None:
            source, nearby = self._files[path], [Path(root, path) for root in ("", *sys.path)]
            # The original, while it is unchanged, may have data files beside it.
            same = (x for x in nearby if x.is_file() and x.read_bytes() == source)
            module.__file__ = str(next(same, self._folder / path).absolute())
            exec(compile(source, module.__file__, "exec"), vars(module))
