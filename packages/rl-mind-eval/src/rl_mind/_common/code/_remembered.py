"""What this user's earlier processes have noted about a piece of code, by its digest."""

import contextlib
from pathlib import Path
from typing import Literal

from rl_mind._common import require

Fact = Literal["trusted", "independent"]


def remember(fact: Fact, digest: str) -> None:
    with contextlib.suppress(OSError):  # With a read-only home, the user is only asked again.
        _folder(fact).mkdir(parents=True, exist_ok=True)
        (_folder(fact) / digest).touch()


def is_remembered(fact: Fact, digest: str) -> bool:
    with contextlib.suppress(OSError):
        return (_folder(fact) / digest).exists()
    return False


def _folder(fact: Fact) -> Path:
    return Path(require("platformdirs", "A run").user_data_dir("rl-mind", False), fact)
