"""Loading the examples and the files that a study compares."""

import importlib
import importlib.util
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType

from rl_mind._common.code._files import imported_files
from rl_mind._common.code._importing import loading
from rl_mind.experiment import RunConfig, UsageError


def load_programs(words: Sequence[str], examples: Collection[str]) -> dict[str, ModuleType]:
    """By name. A word that ends with `.py` is a file, and any other an example."""
    programs: dict[str, ModuleType] = {}
    files = {x: Path(x).resolve() for x in words if x.endswith(".py")}
    sys.path += dict.fromkeys(str(x) for x in (*(y.parent for y in files.values()), Path.cwd()))
    for word in dict.fromkeys(words):
        if word in files:
            name, module = files[word].stem, _imported(word, files[word], examples)
        elif word in examples:
            name, module = word, importlib.import_module(f"rl_mind.examples.{word}")
        else:
            raise UsageError(
                f"There is no example named {word!r}. Give a file that ends with .py, or one of: "
                f"{', '.join(examples)}."
            )
        config = getattr(module, "Config", None)
        if not (
            isinstance(config, type) and issubclass(config, RunConfig) and hasattr(module, "train")
        ):
            raise UsageError(
                f"{word} must define train(config), and a Config that is an AgentConfig or another "
                "RunConfig, as the examples do. Start from: rl-mind copy plain_dqn"
            )
        programs[f"{name}.py" if word in files and name in examples else name] = module
    return programs


def _imported(word: str, path: Path, examples: Collection[str]) -> ModuleType:
    """As a module that the workers can import too, by its name."""
    if not path.is_file():
        example = f" For the example, write {path.stem}." if path.stem in examples else ""
        raise UsageError(f"There is no file {word}.{example}")
    importlib.invalidate_caches()
    is_name = "." not in path.stem and path.stem != "__main__"
    spec = importlib.util.find_spec(path.stem) if is_name else None
    if not (spec and spec.origin and Path(spec.origin).resolve() == path):
        taken = f"is also that of {spec.origin or 'a package'}" if spec else "cannot be a module's"
        raise UsageError(f"The name of {word} {taken}. Rename the file.")
    with loading(Path(spec.origin)):
        module = importlib.import_module(path.stem)
    for name, source in imported_files([path.stem]).items():
        if (path.parent / name).is_file() and (path.parent / name).read_bytes() != source:
            raise UsageError(
                f"{word} would get another {name} than the one beside it, since all the "
                "programs of a study share their imports. Rename one of the two."
            )
    return module
