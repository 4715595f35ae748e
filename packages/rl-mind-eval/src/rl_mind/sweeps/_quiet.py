"""Hiding the progress bars of a sweep's runs, which would write over the sweep's own.

tqdm reads its `TQDM_*` variables only on import, so its constructor is replaced for the time being.
"""

import contextlib
import io
import sys
from collections.abc import Iterator
from typing import Any

from rl_mind._common import require


class _Sink(io.StringIO):
    def write(self, text: str) -> int:
        return len(text)


@contextlib.contextmanager
def hidden_progress_bars() -> Iterator[None]:
    """Hide the tqdm bars that `train` makes. Unlike disabled ones, they keep counting."""
    bar = require("tqdm", "A sweep").tqdm
    original, initialise = vars(bar)["__init__"], bar.__init__

    def hidden(self: object, *args: Any, **kwargs: Any) -> None:
        # A notebook's bar is a widget, which writes to no file.
        change = {"disable": True} if kwargs.get("gui") else {"file": _Sink()}
        initialise(self, *args, **(kwargs | change))

    bar.__init__ = hidden
    try:
        yield
    finally:
        bar.__init__ = original
        sys.stdout.flush()
