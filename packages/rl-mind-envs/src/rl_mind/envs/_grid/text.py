"""Maps as text.

The grid is one line a row. What its characters cannot say follows it, in optional lines:

    G12#
    0S1S
    colors: 5
    start colors: 2 0
    start weights: 1 0.25
"""

import os
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._inputs import checked_int
from rl_mind.envs._grid.checks import MAX_COLORS, checked_shape

_NOT_A_CELL = re.compile(r"[^#.0-9SGsg]")
_SETTING = re.compile(r"(colors|start colors|start weights)\s*:(.*)", re.IGNORECASE)
_PATH = re.compile(r".*([/\\].*|\.[a-z]{3,4})")


def parse_map(text: str) -> dict[str, Any]:
    """Return the arguments of the `GridMap` that `text` describes."""
    if not isinstance(text, str):
        raise ValueError(f"text must be a str with one line a row, got {type(text).__name__}")
    if _is_path(text.strip()):
        raise ValueError(
            f"{text!r:.200} looks like a path, not a map's text: read a file with "
            "GridMap.from_file(path), and give the result as grid_map"
        )
    rows: list[tuple[int, int, str]] = []  # line number, indentation, cells
    settings: dict[str, tuple[int, str]] = {}
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), start=1):
        content = line.strip()
        if setting := _SETTING.fullmatch(content):
            if setting[1].lower() in settings:
                raise ValueError(f"line {number}: '{setting[1]}' is given twice")
            settings[setting[1].lower()] = number, setting[2]
        elif content:
            rows.append((number, len(line) - len(line.lstrip()), content))
            _check_last_row(rows)
    if not rows:
        raise ValueError("the map is empty: write one line a row, such as 'S.#.G'")
    h, w = checked_shape(len(rows), len(rows[0][2]))
    letters = np.frombuffer("".join(row[2] for row in rows).upper().encode(), np.uint8)
    letters = letters.reshape(h, w)

    goals, is_start = np.argwhere(letters == ord("G")), letters == ord("S")
    if len(goals) > 1:
        number, indent, _ = rows[goals[1, 0]]
        raise ValueError(f"line {number}, column {indent + goals[1, 1] + 1}: a second goal 'G'")
    if len(goals) == 0 or not is_start.any():
        raise ValueError("the map has no " + ("start: add an 'S'" if len(goals) else "goal 'G'"))

    _check_aligned(text.removeprefix("\ufeff").expandtabs(4).splitlines(), [row[0] for row in rows])
    is_digit = (letters >= ord("0")) & (letters <= ord("9"))
    floors = np.where(is_digit, letters.astype(np.int64) - ord("0"), 0)
    weights, n_starts = is_start.astype(np.float64), int(is_start.sum())
    if "start colors" in settings:
        floors[is_start] = _numbers(*settings["start colors"], n_starts, "[0-9]", "a digit")
    if "start weights" in settings:
        decimal = r"(?=[0.]*[1-9])([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
        expected = "a positive number such as 0.25"
        weights[is_start] = _numbers(*settings["start weights"], n_starts, decimal, expected)
    n_colors = int(floors.max()) + 1
    if "colors" in settings:
        (stated,) = _numbers(*settings["colors"], 1, "[0-9]{1,9}", "an integer")
        name = f"line {settings['colors'][0]}: colors"
        n_colors = checked_int(name, int(stated), n_colors, MAX_COLORS)
    return {
        "h": h,
        "w": w,
        "obstacle_mask": letters == ord("#"),
        "n_colors": n_colors,
        "pos_goal": goals[0],
        "pos_agent": weights,
        "floors": floors,
    }


def _is_path(text: str) -> bool:
    """Whether `text`, which has letters that no row has, names a file or is spelled like one."""
    has_words = "\n" not in text and re.search(r"[^\W0-9SGsg]", text) is not None
    # `Path.exists` would raise on a line too long for a name.
    return has_words and (_PATH.fullmatch(text) is not None or os.path.exists(text))  # noqa: PTH110


def _check_last_row(rows: list[tuple[int, int, str]]) -> None:
    number, indent, cells = rows[-1]
    if unknown := _NOT_A_CELL.search(cells):
        raise ValueError(
            f"line {number}, column {indent + unknown.start() + 1}: unknown character "
            f"{unknown[0]!r}; a row is made of '#' (obstacle), '.' or a digit (floor), "
            "'S' (start) and 'G' (goal), with nothing between them"
        )
    first_number, _, first = rows[0]
    if len(cells) != len(first):
        raise ValueError(
            f"line {number}, column {indent + min(len(cells), len(first)) + 1}: this row has "
            f"{len(cells)} cells but line {first_number} has {len(first)}; make them equal"
        )
    if len(rows) > 1 and number != rows[-2][0] + 1:
        raise ValueError(f"line {rows[-2][0] + 1}, column 1: a gap inside the map; remove the line")


def _check_aligned(lines: list[str], numbers: list[int]) -> None:
    """Refuse rows that start in different columns: their spaces may be meant as floors."""
    indents = {n: len(lines[n - 1]) - len(lines[n - 1].lstrip()) for n in numbers}
    # A first row that directly follows three quotation marks has lost its indentation.
    if indents.get(1) == 0 and all(indents[number] >= 3 for number in numbers[1:]):
        numbers = numbers[1:]
    for number in numbers:
        if indents[number] != indents[numbers[0]]:
            raise ValueError(
                f"line {number} starts in column {indents[number] + 1} and line {numbers[0]} in "
                f"column {indents[numbers[0]] + 1}. A space is no cell: write '.' for a floor, or "
                "align the rows"
            )


def _numbers(number: int, text: str, count: int, pattern: str, expected: str) -> list[float]:
    words = text.split()
    for word in words:
        if not re.fullmatch(pattern, word):
            raise ValueError(f"line {number}: expected {expected}, got {word!r}")
    if len(words) != count:
        raise ValueError(f"line {number}: expected {count} value(s), got {len(words)}")
    return [float(word) for word in words]


def format_map(
    inner: NDArray[np.int16], starts: NDArray[np.int64], weights: NDArray[np.float64]
) -> str:
    """Write `(h, w)` cell values, and the start cells with their weights."""
    n_colors = int(inner.max()) - 2  # The goal has the highest value.
    highest_floor = int(inner[inner < n_colors].max())
    if highest_floor > 9:
        raise ValueError(
            f"text has one digit a floor, so colours 0 to 9, but this map has colour "
            f"{highest_floor}: pickle it instead"
        )
    floors = "." if n_colors == 1 else "0123456789".ljust(n_colors)[:n_colors]
    letters = np.frombuffer(f"{floors} #G".encode(), np.uint8)[inner]
    letters.put(starts, ord("S"))
    lines = [row.tobytes().decode() for row in letters]
    if n_colors != highest_floor + 1:
        lines.append(f"colors: {n_colors}")
    if (start_colors := inner.take(starts)).any():
        lines.append("start colors: " + " ".join(map(str, start_colors.tolist())))
    if (weights != 1).any():
        lines.append("start weights: " + " ".join(map(repr, weights.tolist())))
    return "\n".join(lines) + "\n"
