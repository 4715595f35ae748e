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
NEEDED = ("Config", "make_actor")
"""What a script must define for its run to be played."""

# The SHA-256 of each example of an earlier release, as that release's run folders hold them.
_RELEASED = {
    "5598d897746aa31ba91caaf34ed49d4971390c3d17a590c316da250180befbec",  # a2c
    "684f0e29cdb774544d7ce2460a0ef28b743fd917847c593614d44ec1b535d938",  # ddpg
    "530da0d1552d0fc001a655e45a143c0ca5fa2671bd5ecab300ea70cd36e74616",  # dqn
    "bb6d6f9b37ce184efb0bd880cabc07a12255a1dbefbec1446772b66828b7a6b3",  # drqn
    "e61cac718cf432567c067304f682da03cd1562df9a0e4490f3533d2e9f46664f",  # imitation
    "096429a9f00ea070f79b76be2fb591abdefccb9050615a43d3d9391d76ff3937",  # ppo
    "35d7518911a000a4754ed604af28fb2e4f1eaeafb7769ea68192a503eea33e5c",  # q_learning
    "8c19a3ebac43dc32f86c0deb226178df2ac0bd5f7e165c229cb9bb6e4a8d4385",  # recurrent_ppo
    "a4ed9834baf9ec7c35b2a275c29c6e28aeba06ffc4568f7a88db03f2f25b3c23",  # reinforce
    "cb519016958925ffcbb38765f08efa64f83fa72215b40e5b82cfdf590d8eb2a5",  # sac
    "45e214a9888861f5fd9a1e0d7b41cb977d3b99b72d50ec46af783aaef048c9af",  # td3
    "9ed01cd79a9eddd2a39d0a7ca67f0a96d559e1878a4f41055dc290c2a3211801",  # tqc
}


@dataclass(frozen=True)
class Program:
    """A run's code.

    Attributes:
        script: The file that says how to build the actor. It is empty for a notebook.
        files: The user's other files that the run imported.
        started_by: The name of the file or the module that began the run, if it is known.
        package: The script's, for its relative imports.
    """

    script: bytes
    files: Files
    started_by: str | None = None
    package: str | None = None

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
        return cls(loaded_source(script), files, started_by, script.get("__package__"))

    @classmethod
    def stored(cls, folder: Path) -> Self:
        """The program that `folder` holds. An older folder has at most its script."""
        script, code, origin = folder / SCRIPT, folder / CODE, folder / ORIGIN
        files = {x.relative_to(code).as_posix(): x.read_bytes() for x in sorted(code.rglob("*.py"))}
        try:
            known = json.loads(origin.read_bytes()) if origin.exists() else {}
            started_by, package = known.get("started_by"), known.get("package")
        except (ValueError, AttributeError) as error:
            raise UsageError(f"{origin} is damaged: {error}. Delete it.") from None
        return cls(script.read_bytes() if script.exists() else b"", files, started_by, package)

    def store(self, folder: Path, settings: Mapping[str, object], since: int) -> None:
        """Keep it in `folder`, as the code that has trained the run from the step `since` on."""
        old, script, code = self.stored(folder), folder / SCRIPT, folder / CODE
        if script.exists() and old.script != self.script:
            script.replace(script.with_stem(f"script-until-{since}"))
        if code.exists() and old.files != self.files:
            shutil.copytree(code, folder / f"{CODE}-until-{since}", dirs_exist_ok=True)
            shutil.rmtree(code)
        origin = json.dumps({"started_by": self.started_by, "package": self.package}).encode()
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
        return hashlib.sha256(self.script.replace(b"\r\n", b"\n")).hexdigest() in _RELEASED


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
