"""The arguments of a run's environment, as text."""

import ast
import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

from rl_mind._common import UsageError

# Text that was more likely meant as a value, or as several arguments.
_SLIP = r"^(true|false|none|nan|[+-]?inf)$|^[\[({]|,\w+="


def read_env_kwargs(words: Sequence[str]) -> dict[str, Any]:
    """Read `size=5 goal=(1,2) name=hard`, or one dict in JSON or Python."""
    if words and words[0].lstrip().startswith("{"):
        kwargs = _literal(" ".join(words))
        if isinstance(kwargs, dict):
            return kwargs
    pairs = [word.partition("=") for word in words]
    if not all(name.isidentifier() and sign for name, sign, _ in pairs):
        raise UsageError(
            f"Cannot read --env-kwargs {' '.join(words)}. Write name=value for each, as in "
            "--env-kwargs size=5 slippery=False, and put quotes around one that has spaces."
        )
    kwargs = {name: _literal(text) for name, _, text in pairs}
    for name, _, text in pairs:
        if kwargs[name] == text and re.search(_SLIP, text, re.IGNORECASE):
            raise UsageError(
                f"--env-kwargs would take {name}={text} for text. Write a finite value as in "
                f"Python, and quote it for the shell. If it is text, write \"{name}='{text}'\"."
            )
    if len(kwargs) < len(pairs):
        raise UsageError(f"--env-kwargs {' '.join(words)} gives a name twice. Leave one out.")
    return kwargs


def check_env_kwargs(kwargs: object) -> None:
    """Refuse what a run's folder could not give back as it is."""
    with contextlib.suppress(ValueError):  # Comparing arrays gives no single answer.
        is_named = isinstance(kwargs, dict) and all(isinstance(name, str) for name in kwargs)
        if is_named and _literal(repr(kwargs)) == kwargs:
            return
    raise UsageError(
        "env_kwargs must map names to finite numbers, text, or lists, tuples and dicts of those, "
        f"got {kwargs!r:.200}. Give any other argument in gymnasium.register, or in a make_env."
    )


def _literal(text: str) -> Any:
    """What `text` says in JSON or in Python, or else the text itself."""
    for read in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return read(text)
    return text
