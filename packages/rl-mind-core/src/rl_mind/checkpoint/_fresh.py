"""Going on with fresh episodes where an environment cannot be saved or restored exactly."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# A context, not an argument, since users' own `load_state_dict`s stand between us and the env.
_reasons: ContextVar[list[str] | None] = ContextVar("reasons", default=None)
_count: ContextVar[int] = ContextVar("count", default=0)


class InexactResumeWarning(UserWarning):
    """Part of a run is not restored as it was, so it goes on unlike an unbroken one."""


@contextmanager
def allow_fresh_episodes() -> Iterator[None]:
    """Within the block, an environment that cannot be saved or restored is no error.

    Everything else is saved or loaded as usual, and such an environment starts fresh episodes. One
    `InexactResumeWarning` says so when the block ends:

        with checkpoint.allow_fresh_episodes():
            checkpoint.load(path, **objects)
    """
    reasons: list[str] = []
    token = _reasons.set(reasons)
    try:
        yield
    finally:
        _reasons.reset(token)
    if reasons:
        _warn(reasons[0])


def fall_back(error: Exception, *, expected: bool = False) -> None:
    """Report that an environment cannot be saved or restored, and raise `error`.

    Under `checkpoint.allow_fresh_episodes` it returns instead, and the caller starts afresh. So
    it does, with a warning, if that is `expected` of an environment that never can be restored.
    """
    if (reasons := _reasons.get()) is not None:
        reasons.append(str(error))
    elif expected:
        _warn(str(error))
    else:
        remedy = "save and load inside `with checkpoint.allow_fresh_episodes():`."
        error.args = (f"{error} To go on with fresh episodes, {remedy}",)
        raise error
    _count.set(_count.get() + 1)


def fallbacks() -> int:
    """How many times `fall_back` has returned."""
    return _count.get()


def _warn(reason: str) -> None:
    warnings.warn(
        "This run resumes with fresh episodes, so it is no longer bit-exact; everything else "
        f"is restored. The reason: {reason}",
        InexactResumeWarning,
        stacklevel=4,
    )
