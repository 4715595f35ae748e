"""Changes that must not be left half made: in memory by Ctrl-C, or on disk by a kill."""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

Commit = Callable[[], None]
"""Makes a change that has been checked and worked out. Calling it twice is like calling it once."""


def complete(*commits: Commit) -> None:
    """Call each of `commits`. If Ctrl-C breaks in, call them all again before passing that on.

    Unlike holding the signal back, this costs nothing until then.
    """
    try:
        for commit in commits:
            commit()
    except (KeyboardInterrupt, SystemExit):
        complete(*commits)
        raise


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Yield a new file that takes the place of `path` once it is whole and on the disk.

    Until then it is `.<name>.<8 characters>.partial`, beside `path`. Missing folders are created.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
