"""Changes that Ctrl-C must not leave half made."""

from collections.abc import Callable

Commit = Callable[[], None]
"""Makes a change that has been checked and worked out. Calling it twice is like calling it once."""


def complete(commit: Commit) -> None:
    """Call `commit`. If Ctrl-C breaks in, call it again before passing that on.

    Unlike holding the signal back, this costs nothing until then.
    """
    try:
        commit()
    except (KeyboardInterrupt, SystemExit):
        complete(commit)
        raise
