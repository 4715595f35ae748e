"""Build the manual into site/. Any warning fails the build."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from api_check import load_api
from workspace import ROOT, distributions, merge_sources

DOCS = ROOT / "docs"
EXAMPLES = ROOT / "packages/rl-mind/src/rl_mind/examples"
SITE = ROOT / "site"
# A relative link to a notebook or a script, which on the site is a page.
CODE_LINK = re.compile(r"\]\((?![a-z]+://)([^)\s]+)\.(?:ipynb|py)\)")


def linking_to_pages(markdown: str) -> str:
    # In the repository, links to the examples lead to their source.
    markdown = markdown.replace(f"../{EXAMPLES.relative_to(ROOT).as_posix()}/", "examples/")
    return CODE_LINK.sub(r"](\1.md)", markdown)


def notebook_page(notebook: Path) -> str:
    cells = []
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        cells.append(_fenced(source) if cell["cell_type"] == "code" else linking_to_pages(source))
    download = f"[Download the notebook]({notebook.name}) to run it and see its output."
    return "\n\n".join([cells[0], download, *cells[1:]]) + "\n"


def script_page(script: Path) -> str:
    source = _fenced(script.read_text("utf-8"))
    return f"# {script.name}\n\n[Download the script]({script.name}).\n\n{source}\n"


def _fenced(source: str) -> str:
    return f"````python\n{source.rstrip()}\n````"


def stage(folder: Path) -> None:
    """Lay out what Zensical expects: its settings, the pages and the package to document."""
    pages = folder / "docs"
    skipped = shutil.ignore_patterns(".*", "_*", "py.typed", "outputs*")
    shutil.copytree(DOCS, pages, ignore=skipped)
    shutil.copytree(EXAMPLES, pages / "examples", ignore=skipped)
    shutil.move(pages / "zensical.toml", folder)
    for page in pages.rglob("*.md"):
        page.write_text(linking_to_pages(page.read_text("utf-8")), "utf-8")
    for pattern, convert in (("*.ipynb", notebook_page), ("*.py", script_page)):
        for file in pages.rglob(pattern):
            file.with_suffix(".md").write_text(convert(file), "utf-8")
    shutil.copy(Path(__file__).with_name("docs_constructors.py"), folder)
    merge_sources(ROOT, folder / "src")


def undocumented(site: Path, scratch: Path) -> list[str]:
    """The public names that have no entry on their module's reference page."""
    api = load_api(ROOT, scratch)
    missing = []
    for module in (module for member in distributions() for module in member.modules):
        html = (site / "reference" / f"{module}.html").read_text("utf-8")
        paths = [f"rl_mind.{module}.{name}" for name in api[module].exports or []]
        missing += [path for path in paths if f'id="{path}"' not in html]
    return missing


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        stage(folder)
        command = [sys.executable, "-m", "zensical", "build", "--strict"]
        build = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
        # --strict lets the warnings about docstrings through.
        if build.returncode or re.search("^(griffe|mkdocstrings)", build.stderr, re.MULTILINE):
            sys.exit(build.stdout + build.stderr)
        if missing := undocumented(folder / "site", folder / "api"):
            sys.exit(f"Missing from the reference, for want of a docstring: {', '.join(missing)}")
        shutil.rmtree(SITE, ignore_errors=True)
        shutil.move(folder / "site", SITE)
    print(f"Open {SITE / 'index.html'}")


if __name__ == "__main__":
    main()
