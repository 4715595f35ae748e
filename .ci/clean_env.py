"""A fresh virtual environment that holds only what a distribution declares."""

import os
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from workspace import NAMES, Distribution, Refusal


class CleanEnv:
    """An empty environment in `folder`, without even pip. Commands run in that folder."""

    def __init__(self, folder: Path) -> None:
        venv.create(folder, symlinks=os.name != "nt")
        self.folder = folder
        paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
        self.site_packages = Path(paths["purelib"])
        self.executable = Path(paths["scripts"], "python.exe" if os.name == "nt" else "python")

    def python(self, *arguments: str | Path) -> str:
        """Run its interpreter, blind to `PYTHONPATH` and the user's site, and return the output."""
        return run(self.executable, "-I", *arguments, cwd=self.folder)

    def install(self, *arguments: str | Path) -> str:
        command = [sys.executable, "-m", "pip", "--python", str(self.executable)]
        return run(*command, "install", "--no-compile", *arguments, cwd=self.folder)

    def borrow(self, requirements: Iterable[Requirement]) -> None:
        """Link the third-party packages that `requirements` lead to from the running environment.

        pip then finds them installed, so nothing is downloaded, and everything else is still
        missing. The project's own distributions are followed, but not linked.
        """
        for name in _closure(requirements) - set(NAMES):
            self._link(metadata.distribution(name))

    def _link(self, distribution: metadata.Distribution) -> None:
        for top in {file.parts[0] for file in distribution.files or []} - {"..", "__pycache__"}:
            source, link = Path(str(distribution.locate_file(top))), self.site_packages / top
            if link.exists():
                continue
            if top.endswith(".dist-info"):
                # Without a RECORD pip refuses to uninstall it, which would delete the original.
                link.mkdir()
                (link / "METADATA").symlink_to(source / "METADATA")
            else:
                link.symlink_to(source, target_is_directory=source.is_dir())


def run(*command: str | Path, cwd: Path | None = None) -> str:
    """Return a command's standard output, or refuse with all that it printed."""
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Refusal(f"`{' '.join(map(str, command))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _closure(requirements: Iterable[Requirement]) -> set[str]:
    seen: set[tuple[str, str]] = set()
    pending = list(requirements)
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras):
            if (name, extra) not in seen:
                seen.add((name, extra))
                pending += [
                    need
                    for need in _needs(name)
                    if need.marker is None or need.marker.evaluate({"extra": extra})
                ]
    return {name for name, _ in seen}


def _needs(name: str) -> list[Requirement]:
    if name not in NAMES:
        return [Requirement(line) for line in metadata.requires(name) or []]
    # The installed metadata of an editable install can be older than its pyproject.toml.
    return Distribution(name).requirements
