"""Making a finding from its text in `findings.toml`, and saying where in the program it lies."""

import re
import sysconfig
import tomllib
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import Any

from ._report import Finding

Place = tuple[str, int]
"""A file, and a line in it."""

_LIBRARIES = ("torch", "gymnasium", "numpy")
_STANDARD = sysconfig.get_path("stdlib")
_TEXTS = tomllib.loads(Path(__file__).with_name("findings.toml").read_text("utf-8"))


def texts_of(key: str) -> dict[str, str]:
    """A variant takes the texts that it lacks from the one that it is `like`."""
    texts = dict(_TEXTS[key])
    return texts_of(texts.pop("like")) | texts if "like" in texts else texts


def finding(key: str, place: Place | None = None, /, **facts: object) -> Finding:
    """The finding under `key`, which is its name and maybe a variant: `"wrong-sign entropy"`."""
    texts = {field: " ".join(text.split()) for field, text in texts_of(key).items()}
    file, line = place or (None, None)
    filled: dict[str, Any] = {field: text.format(**facts) for field, text in texts.items()}
    return Finding(key.split()[0], **filled, file=file, line=line)


def place_in_program(frames: Iterable[tuple[FrameType, int]]) -> Place | None:
    """The first of `frames`, innermost first, that is the program's and not a library's."""
    for frame, line in frames:
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__", "")
        is_ours = module.startswith("rl_mind.") and not module.startswith("rl_mind.examples.")
        is_standard = file.startswith((_STANDARD, "<frozen")) and "-packages" not in file
        if not (is_ours or is_standard or module.partition(".")[0] in _LIBRARIES):
            return file, line
        if frame.f_code.co_qualname == "Program.run":  # Further out is whoever began the check.
            return None
    return None


def place_of(error: BaseException) -> Place | None:
    return place_in_program(reversed(list(traceback.walk_tb(error.__traceback__))))


def crash(error: BaseException, is_script: bool) -> Finding:
    """What to call an error that the program raised."""
    if isinstance(error, SyntaxError):
        place = error.filename or "", error.lineno or 1
        return finding("syntax-error", place, error=f"{type(error).__name__}: {error.msg}")
    frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
    if isinstance(error, NotImplementedError) and place_in_program([(frame, line)]):
        name = frame.f_code.co_qualname.rpartition("<locals>.")[2]
        what = "A part of the program" if name == "<module>" else f"`{name}`"
        return finding("not-written", place_of(error), function=what)
    is_nan = isinstance(error, FloatingPointError) or re.search(r"\b(nan|NaN)\b", str(error))
    message = f"{type(error).__name__}: {' '.join(str(error).split())}"
    message = message if len(message) <= 400 else f"{message[:400]}…"
    key = "not-finite" if is_nan else "crash script" if is_script else "crash"
    return finding(key, place_of(error), error=message)
