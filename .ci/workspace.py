"""What the repository's scripts know about its five distributions."""

import shutil
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

ROOT = Path(__file__).resolve().parents[1]
META = "rl-mind"
# In the order of a first release: each comes after those it needs.
NAMES = ("rl-mind-core", "rl-mind-envs", "rl-mind-collect", "rl-mind-eval", META)


class Refusal(Exception):
    """A check failed. The message says why, and what to do."""


@dataclass(frozen=True)
class Distribution:
    """One folder of `packages/`, read afresh at each access."""

    name: str
    root: Path = ROOT

    @property
    def folder(self) -> Path:
        return self.root / "packages" / self.name

    @property
    def pyproject(self) -> Path:
        return self.folder / "pyproject.toml"

    @property
    def changelog(self) -> Path:
        return self.folder / "CHANGELOG.md"

    @property
    def version(self) -> Version:
        return Version(self._project()["version"])

    @property
    def modules(self) -> list[str]:
        """Its sub-packages that have public names, without the `rl_mind.` prefix."""
        files = (self.folder / "src" / "rl_mind").glob("[!_]*/__init__.py")
        return sorted(file.parent.name for file in files if b"__all__" in file.read_bytes())

    @property
    def requirements(self) -> list[Requirement]:
        """All that it declares. What an extra adds carries that extra as its marker."""
        project = self._project()
        lines = list(project["dependencies"])
        for extra, needs in project.get("optional-dependencies", {}).items():
            lines += [
                f"{need} {'and' if ';' in need else ';'} extra == '{extra}'" for need in needs
            ]
        return [Requirement(line) for line in lines]

    def tag(self, version: Version) -> str:
        return f"{self.name}-v{version}"

    def tagged_versions(self) -> list[Version]:
        """The versions that have a release tag, oldest first."""
        prefix = f"{self.name}-v"
        tags = git("tag", "--list", f"{prefix}[0-9]*", cwd=self.root).decode().split()
        return sorted(Version(tag.removeprefix(prefix)) for tag in tags)

    def _project(self) -> dict[str, Any]:
        project: dict[str, Any] = tomllib.loads(self.pyproject.read_text("utf-8"))["project"]
        return project


def distributions(root: Path = ROOT) -> list[Distribution]:
    return [Distribution(name, root) for name in NAMES]


def git(*arguments: str, cwd: Path) -> bytes:
    return subprocess.run(["git", *arguments], cwd=cwd, check=True, stdout=subprocess.PIPE).stdout


def merge_sources(root: Path, target: Path) -> None:
    """Lay the members' sources out as one ordinary package, `target/rl_mind`.

    Tools that read source without importing it see only one portion of a split package.
    """
    skipped = shutil.ignore_patterns("__init__.pyi", "__pycache__")
    for portion in root.glob("packages/*/src/rl_mind"):
        shutil.copytree(portion, target / "rl_mind", ignore=skipped, dirs_exist_ok=True)
    (target / "rl_mind" / "__init__.py").write_text("")
