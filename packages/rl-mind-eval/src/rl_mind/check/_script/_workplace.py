"""The copy of a program's folder in which it runs."""

import contextlib
import itertools
import os
import shutil
import sys
from collections import deque
from collections.abc import Iterator
from pathlib import Path

_MOST_FILES, _MOST_BYTES = 2000, 100_000_000
_TEXTS = (".py", ".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".txt")


class Workplace:
    """Makes the copy, and goes there.

    Programs also use code and settings from the folders above their own. Those are copied too,
    since a module may well save a model beside itself.

    Attributes:
        root: The copy of the highest of those folders.
        file: The program, in the copy.
    """

    def __init__(self, given: Path, root: Path) -> None:
        file, here = given.resolve(), Path.cwd().resolve()
        folders = [file.parent, file.parent.parent]
        folders += [here] if here in file.parent.parent.parents else []
        self._given, self._top = given, folders[-1]
        self._beside, self.root = given.parent.resolve(), root.resolve()
        self.file = self._copy_of(file)
        self._folders = [self._copy_of(x) for x in folders]
        self._current = self._folders[0]
        around = (path for folder in folders[1:] for path in _contents(folder, self.root.parent))
        texts = (x for x in around if x.suffix in _TEXTS or (x.parent == folders[1] and x.is_dir()))
        self._contents = list(_fitting([file, *_contents(folders[0], self.root.parent), *texts]))
        self._path = [str(self._current), *sys.path, *map(str, self._folders[1:])]
        self._is_used = False
        self._copy()
        self._enter()

    def _copy_of(self, path: Path) -> Path:
        return self.root / path.relative_to(self._top)

    def renew(self) -> None:
        """Begin a run, without what an earlier one has written and imported."""
        if self._is_used:
            self._copy()
        self._is_used = True
        self._enter()

    def _copy(self) -> None:
        os.chdir(self.root.parent)
        shutil.rmtree(self.root, ignore_errors=True)
        for path in self._contents:
            copy = self._copy_of(path)
            (copy if path.is_dir() else copy.parent).mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(OSError):  # A folder, or a file that is locked.
                shutil.copyfile(path, copy)

    def _enter(self) -> None:
        os.chdir(self._current)
        sys.path = list(self._path)
        sys.path_importer_cache.clear()
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(self.root)):
                del sys.modules[name]

    def goes_up_for(self, missing: str) -> bool:
        """Whether a folder further up has that file. The program is then started there."""
        higher = self._folders[self._folders.index(self._current) + 1 :]
        found = [x for x in higher if x != self._current and (x / missing).is_file()]
        self._current = next(iter(found), self._current)
        return bool(found)

    def original(self, file: str) -> str:
        """The user's name for a file of the copy."""
        if Path(file) == self.file:
            return str(self._given)
        if not Path(file).is_relative_to(self.root):
            return file
        real = self._top / Path(file).relative_to(self.root)
        folder = self._given.parent
        if real.is_relative_to(self._beside):
            return str(folder / real.relative_to(self._beside))
        return str(real)


def _contents(folder: Path, skipped: Path) -> Iterator[Path]:
    """Only so many, and the nearest first, since the folder may be a whole home."""

    def everything() -> Iterator[Path]:
        waiting = deque([folder])
        while waiting:
            with contextlib.suppress(OSError):
                paths = sorted(waiting.popleft().iterdir(), key=lambda x: (x.suffix != ".py", x))
                if any(x.name == "pyvenv.cfg" for x in paths) and paths[0].parent != folder:
                    continue
                for path in paths:
                    if not (path.name.startswith((".", "__pycache__")) or path == skipped):
                        waiting.extend([path] if path.is_dir() else [])
                        yield path

    return itertools.islice(everything(), _MOST_FILES)


def _fitting(paths: list[Path]) -> Iterator[Path]:
    """Folders, and plain files while there is room for them."""
    room = _MOST_BYTES
    for path in dict.fromkeys(paths):
        with contextlib.suppress(OSError):  # It may be gone by now.
            size = 0 if path.is_dir() else path.stat().st_size
            if size <= room and (path.is_dir() or path.is_file()):
                room -= size
                yield path
