"""What this user's earlier processes have noted about a piece of code, by its digest."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Literal

from rl_mind._common import require

from ._places import is_own
from ._record import digest_of, reached, record_of

Fact = Literal["trusted", "independent"]


def remember(fact: Fact, digest: str) -> None:
    with contextlib.suppress(OSError):  # With a read-only home, the user is only asked again.
        _folder(fact).mkdir(parents=True, exist_ok=True)
        (_folder(fact) / digest).touch()


def is_remembered(fact: Fact, digest: str) -> bool:
    with contextlib.suppress(OSError):
        return (_folder(fact) / digest).exists()
    return False


def leak_check_key(train: Callable[..., object], config: object, settings: object) -> str | None:
    """What a passed check for leaks is remembered by. The unedited examples need no check."""
    code = [x for x in reached(train, config)[0].values() if isinstance(x, FunctionType | type)]
    own = {x.__module__ for x in code if is_own(x.__module__)}
    if own and all(module.startswith("rl_mind.examples.") for module in own):
        return None
    return digest_of([record_of(train, config), settings])


def checked_for_leaks(
    train: Callable[[tuple[int, ...]], object], key: str | None
) -> contextlib.AbstractContextManager[None]:
    """In the block, a stack of several seeds trains only once `train` has passed under `key`."""
    from rl_mind._shared_core import rehearsed

    if key is None or is_remembered("independent", key):
        return contextlib.nullcontext()
    return rehearsed(train, functools.partial(remember, "independent", key))


def _folder(fact: Fact) -> Path:
    return Path(require("platformdirs", "A run").user_data_dir("rl-mind", False), fact)
