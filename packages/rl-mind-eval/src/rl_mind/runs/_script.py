"""Running the script of a run's folder, if that is safe, to build its actor again."""

import ast
import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from rl_mind._common import UsageError
from rl_mind._common.code._importing import script_module, served_from

from ._program import CODE, NEEDED, SCRIPT, Program, risky

# So that actors which are loaded from one folder have one class, and can be pickled.
_loaded_once = functools.cache(script_module)


@contextlib.contextmanager
def script_of(folder: Path, settings: Mapping[str, object], trust: bool) -> Iterator[ModuleType]:
    """The run's script as a module. In the block, it imports the files that the folder keeps."""
    program, path, name = Program.stored(folder), folder / SCRIPT, str(settings["example"])
    example = installed_example(name)  # It also stands in for the script that 1.0.0 did not keep.
    if example and path.exists() and program.script != Path(str(example.__file__)).read_bytes():
        example = None
    if example is None:
        _check_complete(program, path)
    is_shipped = (example or program.is_released_example) and not risky(settings)
    if is_shipped and not trust:  # It imports none of the folder's files.
        program = Program(program.script, {})
    elif not (trust or program.is_trusted(settings)):
        raise UsageError(
            f"Playing {folder} would run its code, which none of your own runs has noted here. "
            f"Read its {SCRIPT}, {CODE}/ and config.json. If you trust them, add --trust, or in "
            "Python trust=True. load_best(folder, like=actor) runs nothing."
        )
    if not path.exists():
        assumed = f"it is assumed that the {name} example made it, unedited"
        print(f"{folder} has no {SCRIPT}, so {assumed}.", file=sys.stderr)
    with contextlib.ExitStack() as stack:
        if trust:  # An older folder keeps no imported files, which may still lie here.
            sys.path.append(here := str(Path.cwd()))
            stack.callback(sys.path.remove, here)
        stack.enter_context(served_from(program.files, folder / CODE))
        load = script_module if program.files else _loaded_once
        yield example or load(program.script, path, program.package)


def installed_example(name: str) -> ModuleType | None:
    has_examples = name.isidentifier() and importlib.util.find_spec("rl_mind.examples")
    spec = importlib.util.find_spec(f"rl_mind.examples.{name}") if has_examples else None
    return importlib.import_module(spec.name) if spec else None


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
