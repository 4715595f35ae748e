"""Making a finding from its text in `findings.toml`, and saying where in the program it lies."""

import sysconfig
import tomllib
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
