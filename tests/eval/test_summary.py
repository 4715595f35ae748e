"""The summary table, in each of its forms."""

import html
import re

import pytest
import torch
from markdown_it import MarkdownIt

from rl_mind import stats
from rl_mind.evaluation import EvalResult

pytestmark = pytest.mark.filterwarnings("error")

SMALL = {"flat": [-12345.0] * 5, "one": [0.5], "none": []}


def cells_of(page):
    rows = re.findall(r"<tr>(.*?)</tr>", page, re.DOTALL)
    return [re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row, re.DOTALL) for row in rows]


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
def test_the_numbers_are_those_of_the_other_statistics(statistic):
    runs = [
        [EvalResult(step, torch.zeros(1), False, metrics={"bias": k + step}) for step in (0, 2, 4)]
        for k in (0, 1, 2, 3, 94)
    ]
    table = stats.summary({"a": runs}, metric="bias", last=2, statistic=statistic, confidence=0.9)
    expected = getattr(stats, statistic)([3, 4, 5, 6, 97], confidence=0.9)
    interval = {f"{statistic}_low": expected.low, f"{statistic}_high": expected.high}
    row = {"name": "a", "runs": 5, "mean": 23, "iqm": 5} | interval
    assert table.to_pandas().to_dict("records") == [row]
    assert re.search(f"mean bias.*90% CI of the {statistic}", str(table), re.IGNORECASE)


def test_a_terminal_shows_what_too_few_runs_cannot_give():
    table = stats.summary(SMALL)
    assert repr(table).splitlines() == [
        "config  runs  mean return     IQM  95% CI of the mean",
        "flat       5       -12345  -12345    -12345 to -12345",
        "one        1          0.5     0.5                 n/a",
        "none       0          n/a     n/a                 n/a",
    ]
    assert table.to_pandas().isna().sum(axis=1).tolist() == [0, 2, 4]
    with pytest.warns(stats.FewSeedsWarning, match="2 runs in 'two'"):
        stats.summary({"two": [1, 2]})


def test_markdown_and_html_show_names_as_written():
    names = ["a|b", "_x_ *y* `z`", r"\|", "<b>&amp;", "[a](b)", "~~$5 or $6~~", "two\nlines"]
    table = stats.summary({name: [1] for name in names})
    rendered = MarkdownIt().enable(["table", "strikethrough"]).render(table.to_markdown())
    for page in (rendered, table._repr_html_()):
        rows = cells_of(page)[1:]
        assert [" ".join(html.unescape(row[0]).split()) for row in rows] == [
            name.replace("\n", " ") for name in names
        ]
        assert all(row[1:] == ["1", "1", "1", "n/a"] and "<" not in row[0] for row in rows)


def test_latex_escapes_names_and_headings():
    lines = stats.summary({r"[a_b] & 5% $#{}~^\<": [-1], "--td-3": [1e-5]}).to_latex().splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        r"\begin{tabular}{lrrrr}",
        r"\hline",
        r"config & runs & mean return & IQM & 95\% CI of the mean \\",
        r"\hline",
        r"{[}a\_b] \& 5\% \$\#\{\}\textasciitilde{}\textasciicircum{}\textbackslash{}\textless{}"
        r" & 1 & $-$1 & $-$1 & n/a \\",
        r"-{}-td-3 & 1 & 1e-05 & 1e-05 & n/a \\",
        r"\hline",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize(
    ("results", "options", "match"),
    [
        ([1, 2], {}, "must map names"),
        ({"a": []}, {"statistic": "max"}, "statistic"),
        ({"a": []}, {"confidence": 95}, "confidence"),
        ({"a": [1, float("nan")]}, {}, "Run 1 of 'a'"),
    ],
)
def test_bad_input_is_named(results, options, match):
    with pytest.raises((TypeError, ValueError), match=match):
        stats.summary(results, **options)
