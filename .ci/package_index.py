"""Where releases live: PyPI, or a local folder that stands in for it."""

import json
import shutil
import urllib.error
import urllib.request
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version


@dataclass(frozen=True)
class PyPI:
    """Read-only: the workflows upload by trusted publishing."""

    url: str = "https://pypi.org/simple"

    def __str__(self) -> str:
        return self.url

    @property
    def pip_options(self) -> list[str]:
        return ["--index-url", self.url]

    def versions(self, name: str) -> list[Version]:
        accept = {"Accept": "application/vnd.pypi.simple.v1+json"}
        request = urllib.request.Request(f"{self.url}/{name}/", headers=accept)
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return [Version(version) for version in json.load(response)["versions"]]
        except urllib.error.HTTPError as error:
            # Any other failure must not pass for "not released yet".
            if error.code != HTTPStatus.NOT_FOUND:
                raise
            return []


@dataclass(frozen=True)
class FolderIndex:
    """A folder of wheels and sdists, as `pip install --find-links` reads it."""

    folder: Path

    def __str__(self) -> str:
        return str(self.folder)

    @property
    def pip_options(self) -> list[str]:
        return ["--no-index", "--find-links", str(self.folder)]

    def versions(self, name: str) -> list[Version]:
        wheels = [parse_wheel_filename(wheel.name) for wheel in self.folder.glob("*.whl")]
        return [version for project, version, *_ in wheels if project == name]

    def publish(self, built: Path) -> None:
        shutil.copytree(built, self.folder, dirs_exist_ok=True)
