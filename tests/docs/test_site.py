"""What the site is built from. `hatch run docs:build` checks the built pages."""

import json
import re

import pytest

from api_check import load_api
from docs_site import DOCS, EXAMPLES, linking_to_pages, notebook_page
from workspace import ROOT, distributions

MODULES = [module for member in distributions() for module in member.modules]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    return load_api(ROOT, tmp_path_factory.mktemp("api"))


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_is_in_the_reference(module, api):
    # The directive shows each name of `__all__` that has a docstring.
    assert f"\n::: rl_mind.{module}\n" in (DOCS / "reference" / f"{module}.md").read_text("utf-8")
    assert f"({module}.md)" in (DOCS / "reference" / "index.md").read_text("utf-8")
    assert api[module].exports
    assert [name for name in api[module].exports if not api[module][name].docstring] == []


def test_every_page_tutorial_and_example_is_in_the_navigation():
    files = [*DOCS.rglob("*.md"), *DOCS.glob("tutorials/*.ipynb")]
    pages = {file.relative_to(DOCS).with_suffix(".md").as_posix() for file in files}
    pages |= {f"examples/{file.stem}.md" for file in EXAMPLES.glob("[!_]*.py")}
    listed = re.findall(r'"([^"]+\.md)"', (DOCS / "zensical.toml").read_text("utf-8"))
    assert set(listed) == pages


def test_no_page_needs_a_network():
    for page in DOCS.rglob("*.md"):
        assert not re.search(r"```mermaid|!\[[^]]*\]\(https?:", page.read_text("utf-8")), page


def test_links_to_code_become_links_to_pages():
    outside = "[c](https://example.org/c.py)"
    linked = linking_to_pages(f"[a](tutorials/a.ipynb) [b](../examples/b.py) {outside}")
    assert linked == f"[a](tutorials/a.md) [b](../examples/b.md) {outside}"
    source = "[d](../packages/rl-mind/src/rl_mind/examples/ppo.py)"
    assert linking_to_pages(source) == "[d](examples/ppo.md)"


def test_a_notebook_becomes_a_page_that_offers_it(tmp_path):
    cells = [("markdown", ["# Title\n", "Text"]), ("code", "x = 1")]
    notebook = tmp_path / "first.ipynb"
    notebook.write_text(json.dumps({"cells": [{"cell_type": k, "source": s} for k, s in cells]}))
    title, download, code = notebook_page(notebook).split("\n\n")
    assert (title, code) == ("# Title\nText", "````python\nx = 1\n````\n")
    assert "(first.ipynb)" in download
