"""Running the script of a run's folder, if that is safe, to build its actor again."""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType

from rl_mind._code import served_from

from ._config import UsageError
from ._program import CODE, NEEDED, SCRIPT, Program, imports_in

_importing: ContextVar[Path | None] = ContextVar("importing", default=None)


@contextlib.contextmanager
def script_of(folder: Path, settings: Mapping[str, object], trust: bool) -> Iterator[ModuleType]:
    """The run's script as a module. In the block, it imports the files that the folder keeps."""
    program, path, name = Program.stored(folder), folder / SCRIPT, str(settings["example"])
    example = _example(name, program, path)
    if example is None:
        _check_complete(program, path)
    is_shipped = (example or program.is_released_example) and not imports_in(settings)
    if is_shipped and not trust:  # It imports none of the folder's files.
        program = Program(program.script, {})
    elif not (trust or program.is_trusted(settings)):
        raise UsageError(
            f"Playing {folder} would run its code, which none of your own runs has written. Read "
            f"its {SCRIPT}, {CODE}/ and config.json. If you trust them, add --trust, or in Python "
            "trust=True. load_best(folder, like=actor) runs nothing."
        )
    if not path.exists():
        assumed = f"it is assumed that the {name} example made it, unedited"
        print(f"{folder} has no {SCRIPT}, so {assumed}.", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        if trust:  # An older folder keeps no imported files, which may still lie here.
            sys.path.append(here := str(Path.cwd()))
            stack.callback(sys.path.remove, here)
        stack.enter_context(served_from(program.files, folder / CODE))
        yield example or _import(program, path, settings)


def refuse_while_importing() -> None:
    """Keep a script that lacks its guard from training when it is only played."""
    if path := _importing.get():
        raise UsageError(
            f"{path} starts to train when it is imported. Put that under "
            '`if __name__ == "__main__":`, in your own file too.'
        )


def _example(name: str, program: Program, path: Path) -> ModuleType | None:
    """The installed example, if the script is a copy of it or absent, as in folders of 1.0.0."""
    has_examples = name.isidentifier() and importlib.util.find_spec("rl_mind.examples")
    spec = importlib.util.find_spec(f"rl_mind.examples.{name}") if has_examples else None
    if spec and (not path.exists() or program.script == Path(str(spec.origin)).read_bytes()):
        return importlib.import_module(spec.name)
    return None


def _check_complete(program: Program, path: Path) -> None:
    try:
        nodes = list(ast.walk(ast.parse(program.script)))
    except (SyntaxError, ValueError) as error:
        raise UsageError(f"{path} is damaged: {error}. Use another copy of it.") from None
    names = {getattr(x, key, None) for x in nodes for key in ("name", "asname", "id")}
    if "*" not in names and (missing := [name for name in NEEDED if name not in names]):
        raise UsageError(
            f"{path} does not say how to build the run's actor: it lacks {', '.join(missing)}. "
            "Build the actor in Python, and call rl_mind.experiment.load_best(folder, like=actor)."
        )


def _import(program: Program, path: Path, settings: Mapping[str, object]) -> ModuleType:
    name = f"rl_mind_script_{program.digest(settings)[:12]}"
    if name in sys.modules and not program.files:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)  # Dataclasses look their module up.
    module.__file__, module.__package__ = str(path), program.package
    token = _importing.set(path)
    try:
        exec(compile(program.script, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        _importing.reset(token)
    return module
