"""Changes that Ctrl-C must not leave half made."""

from collections.abc import Callable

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
