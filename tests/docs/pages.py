"""The Markdown files that users read, and the Python in them."""

import re
import textwrap

from workspace import ROOT

PACKAGE_READMES = sorted(ROOT.glob("packages/*/README.md"))
PAGES = sorted(
    {
        *ROOT.glob("README.md"),
        *PACKAGE_READMES,
        *ROOT.glob("docs/**/*.md"),
        *ROOT.glob("tests/**/README.md"),
    }
)
FENCE = re.compile(r"^( *)(`{3,}) *(\w*)[^\n]*\n(.*?)^\1\2 *$", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def python_of(markdown):
    """The blocks fenced as `python`, each on the lines it has in the page."""
    program = ""
    for block in FENCE.finditer(markdown):
        if block[3] == "python":
            program += "\n" * (markdown.count("\n", 0, block.start(4)) - program.count("\n"))
            program += textwrap.dedent(block[4])
    return program


def links_of(markdown):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", markdown))
    return re.findall(r"\]\(([^)\s]+)", prose) + re.findall(r'<img [^>]*src="([^"]+)"', prose)
