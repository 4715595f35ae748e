"""Tables for a spreadsheet, in which text stays text."""

import csv
import io
import re
from collections.abc import Iterable

from ._terminal import printable


def as_csv(rows: Iterable[Iterable[str | float]]) -> bytes:
    table = io.StringIO()
    csv.writer(table).writerows([_as_text(x) if isinstance(x, str) else x for x in y] for y in rows)
    # Excel reads other letters rightly only after a byte order mark.
    encoding = "ascii" if table.getvalue().isascii() else "utf-8-sig"
    return table.getvalue().encode(encoding, "backslashreplace")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula, a number or a date."""
    cell = printable(cell)
    cell = re.sub(r"(?<=;)(?=\s*[=+@-])", "'", cell)  # Some split their rows at semicolons.
    return f"'{cell}" if re.match(r"\s*[=+@-]|[\d\s.,:/eE%+-]+$", cell) else cell
