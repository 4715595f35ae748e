"""How a report reads."""

import pickle
import re

import pytest

from rl_mind.check import Finding, Report

FINDING = Finding(
    "crash", "A <b>title</b>.", "Q?", "`a < b`", "word " * 60, "C.", "R.", __file__, 1
)


def test_a_terminal_gets_every_part_in_short_lines():
    text = str(Report((FINDING,), unchecked=("The rest.",)))
    assert text.startswith("Failed: found a bug.\n\ncrash: A <b>title</b>.\n")
    labels = re.findall(r"^  (\w[\w ]+):", text, re.M)
    assert labels == [
        "Where",
        "Code",
        "Asked",
        "Right answer",
        "What came",
        "Likely cause",
        "Usual repair",
    ]
    assert f"{__file__}:1" in text and "How a report reads" in text
    assert text.endswith("Not checked:\n  - The rest.")
    assert all(len(line) <= 96 for line in text.splitlines() if __file__ not in line)


def test_a_notebook_gets_the_programs_text_escaped():
    page = Report((FINDING,))._repr_html_()
    assert "A &lt;b&gt;title" in page and "<code>a &lt; b</code>" in page


def test_an_assertion_under_pytest_shows_the_whole_finding():
    report = Report((FINDING,))
    with pytest.raises(AssertionError, match=r"(?s)A <b>title.*(word\s+){60}Likely cause: C"):
        assert report.passed, report
    assert pickle.loads(pickle.dumps(report)) == report
