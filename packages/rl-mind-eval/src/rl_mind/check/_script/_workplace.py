"""The copy of a program's folder in which it runs."""

import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

_MOST_FILES, _MOST_BYTES = 2000, 100_000_000


class Workplace:
    """Makes the copy, and goes there.

    Attributes:
        file: The program, in the copy.
    """

    def __init__(self, given: Path, root: Path) -> None:
        self._given, self._folder = given, given.absolute().parent.resolve()
        self._root, self.copy = root.resolve(), root.resolve() / (self._folder.name or "folder")
        self.file = self.copy / given.name
        self._contents = list(
            dict.fromkeys([Path(given.name), *_contents(self._folder, root.parent)])
        )
        # Programs also import from the current folder, and often from the one above their own.
        self._path = [str(self.copy), *sys.path, str(Path.cwd()), str(self._folder.parent)]
        self.renew()

    def renew(self) -> None:
        """Forget what a run has written and imported."""
        os.chdir(self._root.parent)
        shutil.rmtree(self._root, ignore_errors=True)
        self.copy.mkdir(parents=True, exist_ok=True)
        for name in self._contents:
            if (self._folder / name).is_dir():
                (self.copy / name).mkdir(exist_ok=True)
            else:
                shutil.copyfile(self._folder / name, self.copy / name)
        os.chdir(self.copy)
        sys.path = list(self._path)
        sys.path_importer_cache.clear()
        for module_name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(self.copy)):
                del sys.modules[module_name]

    def original(self, file: str) -> str:
        """The user's name for a file of the copy."""
        if not Path(file).is_relative_to(self.copy):
            return file
        return str(self._given.parent / Path(file).relative_to(self.copy))


def _contents(folder: Path, skipped: Path) -> Iterator[Path]:
    """The nearest files first, since the folder may be a whole home."""
    waiting, files, size = deque([folder]), 0, 0
    while waiting and files < _MOST_FILES:
        for path in sorted(waiting.popleft().iterdir(), key=lambda x: x.suffix != ".py"):
            is_library = path.name == "__pycache__" or os.path.exists(path / "pyvenv.cfg")  # noqa: PTH110
            if path.name.startswith(".") or is_library or path == skipped or files >= _MOST_FILES:
                continue
            if path.is_dir() and os.access(path, os.R_OK | os.X_OK):
                waiting.append(path)
            elif (
                path.is_file()
                and os.access(path, os.R_OK)
                and size + path.stat().st_size < _MOST_BYTES
            ):
                size += path.stat().st_size
            else:
                continue
            files += 1
            yield path.relative_to(folder)
