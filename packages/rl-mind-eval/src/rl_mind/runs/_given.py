"""Which flags a command line names, since a config cannot tell those from its defaults."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

_given: ContextVar[frozenset[str]] = ContextVar("given", default=frozenset())


@contextlib.contextmanager
def flags_given(args: Sequence[str] | None) -> Iterator[None]:
    args = sys.argv[1:] if args is None else args
    names = (x[2:].partition("=")[0].replace("-", "_") for x in args if x.startswith("--"))
    token = _given.set(frozenset(names))
    try:
        yield
    finally:
        _given.reset(token)


def is_given(field: str) -> bool:
    """Whether the command line that is being read has the flag of `field`, at any value.

    Ask in `tuned`, in a config's `__post_init__`, or in the `train` that `main` calls. Elsewhere it
    is false.
    """
    return field in _given.get()
