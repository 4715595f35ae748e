"""The code that made a run: finding it, keeping it in the run's folder, and trusting it."""

import hashlib
import json
import re
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rl_mind._common import UsageError
from rl_mind._common.code._files import Files, imported_files, loaded_source, modules_named_in
from rl_mind._common.code._places import is_own_file
from rl_mind._common.code._remembered import is_remembered, remember
from rl_mind._shared_core import atomic_write

from ._config import RunConfig

Globals = Mapping[str, Any]
SCRIPT, CODE, ORIGIN = "script.py", "code", "code.json"
_FACTS = ("started_by", "package", "name")
NEEDED = ("Config", "make_actor")
"""What a script must define for its run to be played."""


@dataclass(frozen=True)
class Program:
    """A run's code.

    Attributes:
        script: The file that says how to build the actor. It is empty for a notebook.
        files: The user's other files that the run imported.
        started_by: The name of the file or the module that began the run, if it is known.
        package: The script's, for its relative imports.
        name: What the run is called, if that is known.
    """

    script: bytes
    files: Files
    started_by: str | None = None
    package: str | None = None
    name: str | None = None

    @classmethod
    def running(cls, config: RunConfig, actor: object, caller: Globals) -> Self:
        """The program under way. `caller` has the globals of the code that makes the run."""
        scripts = _candidates(config, actor, caller)
        script = playable_script(config, actor, caller) or caller
        main = vars(sys.modules["__main__"])
        is_main_own = bool(loaded_source(main)) and is_own_file(main["__file__"])
        is_main_own = is_main_own and not str(main.get("__package__")).startswith("rl_mind")
        name = script.get("__name__")
        others = [x["__name__"] for x in scripts if x is not script and "__name__" in x]
        texts = [x for x in config.settings().values() if isinstance(x, str)]
        roots = [script, main] if is_main_own else [script]
        files = imported_files([*others, *modules_named_in(texts)], roots)
        if is_main_own and main is not script:
            files[Path(main["__file__"]).name] = loaded_source(main)
        started_by = _short(Path(main["__file__"])) if is_main_own else name
        own = [x for x in scripts[:1] if loaded_source(x) and is_own_file(x["__file__"])]
        stem = Path([*own, script][0]["__file__"]).stem if own or loaded_source(script) else None
        return cls(loaded_source(script), files, started_by, script.get("__package__"), stem)

    @classmethod
    def stored(cls, folder: Path) -> Self:
        """The program that `folder` holds. An older folder has at most its script."""
        script, code, origin = folder / SCRIPT, folder / CODE, folder / ORIGIN
        files = {x.relative_to(code).as_posix(): x.read_bytes() for x in sorted(code.rglob("*.py"))}
        try:
            known = json.loads(origin.read_bytes()) if origin.exists() else {}
            facts = [known.get(key) for key in _FACTS]
        except (ValueError, AttributeError) as error:
            raise UsageError(f"{origin} is damaged: {error}. Delete it.") from None
        return cls(script.read_bytes() if script.exists() else b"", files, *facts)

    def store(self, folder: Path, settings: Mapping[str, object], since: int) -> None:
        """Keep it in `folder`, as the code that has trained the run from the step `since` on."""
        old, script, code = self.stored(folder), folder / SCRIPT, folder / CODE
        if script.exists() and old.script != self.script:
            script.replace(script.with_stem(f"script-until-{since}"))
        if code.exists() and old.files != self.files:
            shutil.copytree(code, folder / f"{CODE}-until-{since}", dirs_exist_ok=True)
            shutil.rmtree(code)
        origin = json.dumps({key: getattr(self, key) for key in _FACTS}).encode()
        contents = {code / path: source for path, source in self.files.items()}
        for path, content in (contents | {script: self.script, folder / ORIGIN: origin}).items():
            if not path.exists() or path.read_bytes() != content:
                with atomic_write(path) as file:
                    file.write(content)
        remember("trusted", self.digest(settings))

    def changes_to(self, new: "Program") -> list[str]:
        """The files of a run's folder that `new` has in another form."""
        files = [f"{CODE}/{x}" for x, source in self.files.items() if new.files.get(x) != source]
        return [SCRIPT] * (self.script != new.script) + files

    def digest(self, settings: Mapping[str, object]) -> str:
        """Differs for any other code, and for other `risky` settings."""
        parts = {x: y.hex() for x, y in self.files.items()}, self.script.hex(), risky(settings)
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def is_trusted(self, settings: Mapping[str, object]) -> bool:
        """Whether one of this user's own runs has stored just this code."""
        return is_remembered("trusted", self.digest(settings))

    @property
    def is_released_example(self) -> bool:
        released = Path(__file__).with_name("released.txt").read_text("utf-8").split()
        return hashlib.sha256(self.script.replace(b"\r\n", b"\n")).hexdigest() in released


def playable_script(config: RunConfig, actor: object, caller: Globals) -> Globals | None:
    """The globals of the file from which `play` could build the run's actor, if there is one."""
    files = [x for x in _candidates(config, actor, caller) if loaded_source(x)]
    complete = [x for x in files if x.keys() >= set(NEEDED)]
    return max(complete, key=lambda script: "make_env" in script, default=None)


def _candidates(config: RunConfig, actor: object, caller: Globals) -> list[Globals]:
    first, last = (sys.modules.get(type(part).__module__) for part in (config, actor))
    return [*([vars(first)] if first else []), caller, *([vars(last)] if last else [])]


def _short(file: Path) -> str:
    """The path from the current folder, or for a file outside it, the name."""
    file, here = file.resolve(), Path.cwd().resolve()
    return file.relative_to(here).as_posix() if file.is_relative_to(here) else file.name


def risky(settings: Mapping[str, object]) -> list[str]:
    """What in `settings` could run code: the module of `myenv:Point-v0`, and any `env_kwargs`."""
    texts = [x for name, x in settings.items() if isinstance(x, str) and name != "env_kwargs"]
    found = [x.partition(":")[0] for x in texts if ":" in x and not re.match(r"[A-Za-z]:[\\/]", x)]
    return [*found, str(kwargs)] if (kwargs := settings.get("env_kwargs")) else found
