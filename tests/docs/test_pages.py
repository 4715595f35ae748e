"""The code in the manual and the READMEs runs, and their links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from tests.docs.pages import PACKAGE_READMES, PAGES, links_of, name_of, python_of
from workspace import ROOT

WITH_CODE = [page for page in PAGES if python_of(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_CODE, ids=name_of)
def test_the_code_of_a_page_runs(page, tmp_path):
    # As a script of its own, so that a page that forgets `import rl_mind.envs` fails as it would
    # for a reader. Line numbers in a traceback are the page's.
    script = tmp_path / "page.py"
    script.write_text(python_of(page.read_text("utf-8")), "utf-8")
    done = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env={**os.environ, "PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


def test_only_python_blocks_are_taken_and_they_keep_their_lines():
    page = (
        "Text\n```python\na = 1\n```\n```py\nb\n```\n- Item\n\n    ```python\n    c = 3\n    ```\n"
    )
    assert python_of(page).splitlines() == ["", "", "a = 1", *[""] * 7, "c = 3"]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_relative_links_lead_to_files(page):
    links = [link.partition("#")[0] for link in links_of(page.read_text("utf-8"))]
    relative = [link for link in links if link and "://" not in link]
    assert [link for link in relative if not (page.parent / link).exists()] == []
    if page in PACKAGE_READMES:
        # On a package index nothing lies beside the README. A picture falls back on its text.
        assert [link for link in relative if not link.endswith(".png")] == []


def test_the_reading_path_reaches_gymnasium_within_its_length():
    section = (ROOT / "docs/architecture.md").read_text("utf-8").split("\n## ")[1]
    files = [
        next(ROOT.glob(f"packages/*/src/rl_mind/{name}")).read_text("utf-8")
        for name in re.findall(r"^\| \d+ \|[^|]*\| `([\w/]+\.py)` \|", section, re.MULTILINE)
    ]
    assert len(files) == len(re.findall(r"^\| \d", section, re.MULTILINE))
    lines = sum(len(text.splitlines()) for text in files)
    stated = int(re.search(r"about ([\d,]+) lines", section)[1].replace(",", ""))
    assert lines <= 1500
    assert lines == pytest.approx(stated, rel=0.1)
    stops = ["class Actor(", "class Collector(", "class VecEnv(", "self.env.step(", "def add("]
    places = [[stop in text for text in files].index(True) for stop in stops]
    assert places == sorted(places)
