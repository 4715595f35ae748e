"""Writing a table of text. Its first row is the heading, and its first column holds names."""

import re
from html import escape

# Not every Markdown reader takes a backslash before the second group.
_MARKDOWN = str.maketrans({c: f"\\{c}" for c in "\\`*_[]|"} | {c: f"&#{ord(c)};" for c in "&<$~"})
_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[*"}  # At the start of a row, `\\` would take them as its own.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def plain(cells: list[list[str]]) -> str:
    """Return columns for a terminal."""
    return "\n".join("  ".join(row) for row in _aligned(cells))


def markdown(cells: list[list[str]]) -> str:
    """Return a table with pipes."""
    head, *body = _aligned([[cell.translate(_MARKDOWN) for cell in row] for row in cells])
    rule = ["-" * len(head[0]), *(":".rjust(len(cell), "-") for cell in head[1:])]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def latex(cells: list[list[str]]) -> str:
    """Return a `tabular`."""
    rows = _aligned([[_latex_text(cell) for cell in row] for row in cells])
    head, *body = (rf"{' & '.join(row)} \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"])


def html(cells: list[list[str]]) -> str:
    """Return a table for a notebook, whose classes keep a `$` from starting a formula."""
    rows = []
    for index, (name, *rest) in enumerate(cells):
        tag = "td" if index else "th"
        first = f'<{tag} style="text-align: left">{escape(name)}</{tag}>'
        rows.append(f"<tr>{first}{''.join(f'<{tag}>{escape(x)}</{tag}>' for x in rest)}</tr>")
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(rows)}</table>'


def _latex_text(text: str) -> str:
    text = re.sub(r"-(?=-)", "-{}", text.translate(_LATEX))  # Two hyphens would make a dash.
    return re.sub(r"(?<![^ =(])-(?=\d)", "$-$", text)  # A minus sign.


def _aligned(cells: list[list[str]]) -> list[list[str]]:
    """Pad the names on the right and the numbers on the left, with each row on one line."""
    cells = [[" ".join(cell.splitlines()) for cell in row] for row in cells]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return [[name.ljust(first), *map(str.rjust, rest, widths)] for name, *rest in cells]
