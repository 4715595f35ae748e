"""What a check gives back, and how it reads."""

import html
import linecache
import textwrap
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Finding:
    """One bug.

    Attributes:
        name: Stable from one release to the next, such as `"broadcast"`.
        title: The bug, in a sentence.
        asked: What the check asked of the program.
        expected: The right answer.
        observed: What came instead.
        cause: The likely cause.
        repair: The usual repair.
        file: The file in which it was seen, if that is known.
        line: The line in that file, or in its cell.
        cell: The cell of a notebook, counted from 1 with the text cells.
        code: The text of that line.
    """

    name: str
    title: str
    asked: str
    expected: str
    observed: str
    cause: str
    repair: str
    file: str | None = None
    line: int | None = None
    cell: int | None = None
    code: str | None = None

    @property
    def where(self) -> str:
        """Such as `dqn.py:42`, or nothing if that is not known."""
        if not (self.file and self.line):
            return ""
        return (
            f"{self.file}, cell {self.cell}, line {self.line}"
            if self.cell
            else f"{self.file}:{self.line}"
        )

    def __str__(self) -> str:
        rows = [_wrapped(f"  {label + ':':<14}", text) for label, text in self._rows()]
        return "\n".join([_wrapped(f"{self.name}: ", self.title), *rows])

    def _rows(self) -> list[tuple[str, str]]:
        rows = []
        if self.file and self.line:
            code = self.code or linecache.getline(self.file, self.line).strip()
            rows = [("Where", self.where), *[("Code", code)] * bool(code)]
        return [
            *rows,
            ("Asked", self.asked),
            ("Right answer", self.expected),
            ("What came", self.observed),
            ("Likely cause", self.cause),
            ("Usual repair", self.repair),
        ]


@dataclass(frozen=True, repr=False)
class Report(str):
    """The result of `check`. Print it, or let a notebook show it.

    It is also its own text, since pytest shortens any other message of an `assert`.

    Attributes:
        findings: The bugs, root cause first. Their consequences are left out.
        checked: What was found to be right.
        undecided: What the runs left open, and why. Most often, the program learns too slowly.
        unchecked: What was not looked at, and why.
    """

    findings: tuple[Finding, ...] = ()
    checked: tuple[str, ...] = ()
    undecided: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()

    def __new__(
        cls,
        findings: tuple[Finding, ...] = (),
        checked: tuple[str, ...] = (),
        undecided: tuple[str, ...] = (),
        unchecked: tuple[str, ...] = (),
    ) -> Self:
        parts = [_headline(findings, undecided), *map(str, findings)]
        for heading, items in _lists(checked, undecided, unchecked):
            parts.append("\n".join([f"{heading}:", *(_wrapped("  - ", item) for item in items)]))
        return super().__new__(cls, "\n\n".join(parts))

    def __reduce__(self) -> tuple[object, ...]:
        return Report, (self.findings, self.checked, self.undecided, self.unchecked)

    def __repr__(self) -> str:
        return str(self)

    @property
    def passed(self) -> bool:
        """Whether every answer was right. An undecided check has not passed."""
        return self.verdict == "passed"

    @property
    def verdict(self) -> Literal["passed", "undecided", "failed"]:
        """Unlike `passed`, it tells a check that left a question open from one that failed."""
        return "failed" if self.findings else "undecided" if self.undecided else "passed"

    def _repr_html_(self) -> str:
        colour = {"passed": "#2e8b57", "undecided": "#c98a00", "failed": "#d1453b"}[self.verdict]
        cell = 'style="text-align:left;vertical-align:top;padding:2px 12px 2px 0"'
        parts = [f"<p><b>{_headline(self.findings, self.undecided)}</b></p>"]
        for finding in self.findings:
            parts.append(f"<p><code>{finding.name}</code>: {_marked(finding.title)}</p><table>")
            for label, text in finding._rows():
                text = f"<code>{html.escape(text)}</code>" if label == "Code" else _marked(text)
                label = label.replace(" ", "&nbsp;")
                parts.append(f"<tr><th {cell}>{label}</th><td {cell}>{text}</td></tr>")
            parts.append("</table>")
        for heading, items in _lists(self.checked, self.undecided, self.unchecked):
            bullets = "".join(f"<li>{_marked(item)}</li>" for item in items)
            parts.append(f"<p><b>{heading}</b></p><ul>{bullets}</ul>")
        style = f"border-left:4px solid {colour};padding-left:12px;max-width:56em"
        return f'<div style="{style}">{"".join(parts)}</div>'


def _headline(findings: tuple[Finding, ...], undecided: tuple[str, ...]) -> str:
    if count := len(findings):
        return f"Failed: found {'a bug' if count == 1 else f'{count} bugs'}."
    if undecided:
        return "Undecided: no bug was found, but not every question got an answer."
    return "Passed: no bug was found."


def _lists(*lists: tuple[str, ...]) -> list[tuple[str, tuple[str, ...]]]:
    headed = zip(("Right", "Undecided", "Not checked"), lists, strict=True)
    return [(heading, items) for heading, items in headed if items]


def _wrapped(start: str, text: str) -> str:
    indent = " " * len(start) if start.startswith(" ") else "  "
    return textwrap.fill(
        text,
        96,
        initial_indent=start,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _marked(text: str) -> str:
    """As HTML, with what stands between backticks as code."""
    pieces = html.escape(text).split("`")
    return "".join(f"<code>{x}</code>" if place % 2 else x for place, x in enumerate(pieces))
