"""Showing users' text on a terminal."""

import re
import sys


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def print_text(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # It may lack a character of a name, or of code.
    print(printable_lines(text).encode(encoding, "backslashreplace").decode(encoding))
