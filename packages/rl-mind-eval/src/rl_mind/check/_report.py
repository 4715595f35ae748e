"""What a check gives back, and how it reads."""

import html
import linecache
import textwrap
from dataclasses import dataclass
from typing import Literal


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
        line: The line in that file.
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

    def __str__(self) -> str:
        rows = [_wrapped(f"  {label + ':':<14}", text) for label, text in self._rows()]
        return "\n".join([_wrapped(f"{self.name}: ", self.title), *rows])

    def _rows(self) -> list[tuple[str, str]]:
        rows = []
        if self.file and self.line:
            code = linecache.getline(self.file, self.line).strip()
            rows = [("Where", f"{self.file}:{self.line}"), *[("Code", code)] * bool(code)]
        return [
            *rows,
            ("Asked", self.asked),
            ("Right answer", self.expected),
            ("What came", self.observed),
            ("Likely cause", self.cause),
            ("Usual repair", self.repair),
        ]


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `check`. Print it, or let a notebook show it.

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

    @property
    def passed(self) -> bool:
        """Whether no bug was found. That holds for an undecided check too: see `verdict`."""
        return not self.findings

    @property
    def verdict(self) -> Literal["passed", "undecided", "failed"]:
        """Unlike `passed`, it tells a check that left a question open from one that did not."""
        return "failed" if self.findings else "undecided" if self.undecided else "passed"

    def __str__(self) -> str:
        parts = [self._headline(), *map(str, self.findings)]
        for heading, items in self._lists():
            parts.append("\n".join([f"{heading}:", *(_wrapped("  - ", item) for item in items)]))
        return "\n\n".join(parts)

    __repr__ = __str__  # So that a prompt shows it too.

    def _repr_html_(self) -> str:
        colour = {"passed": "#2e8b57", "undecided": "#c98a00", "failed": "#d1453b"}[self.verdict]
        cell = 'style="text-align:left;vertical-align:top;padding:2px 12px 2px 0"'
        parts = [f"<p><b>{self._headline()}</b></p>"]
        for finding in self.findings:
            parts.append(f"<p><code>{finding.name}</code>: {_marked(finding.title)}</p><table>")
            for label, text in finding._rows():
                text = f"<code>{html.escape(text)}</code>" if label == "Code" else _marked(text)
                label = label.replace(" ", "&nbsp;")
                parts.append(f"<tr><th {cell}>{label}</th><td {cell}>{text}</td></tr>")
            parts.append("</table>")
        for heading, items in self._lists():
            bullets = "".join(f"<li>{_marked(item)}</li>" for item in items)
            parts.append(f"<p><b>{heading}</b></p><ul>{bullets}</ul>")
        style = f"border-left:4px solid {colour};padding-left:12px;max-width:56em"
        return f'<div style="{style}">{"".join(parts)}</div>'

    def _headline(self) -> str:
        if count := len(self.findings):
            return f"Failed: found {'a bug' if count == 1 else f'{count} bugs'}."
        if self.undecided:
            return "Undecided: no bug was found, but not every question got an answer."
        return "Passed: no bug was found."

    def _lists(self) -> list[tuple[str, tuple[str, ...]]]:
        lists = {"Right": self.checked, "Undecided": self.undecided, "Not checked": self.unchecked}
        return [(heading, items) for heading, items in lists.items() if items]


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
