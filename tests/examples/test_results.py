"""The script behind docs/results.md, and that the page describes the examples as they are."""

import importlib
import json
import sys
from pathlib import Path

import pytest

from rl_mind.experiment import parse_flags

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def results(monkeypatch):
    monkeypatch.syspath_prepend(DOCS / "scripts")
    return importlib.import_module("results")


def test_the_stored_runs_had_todays_settings(results):
    for row in results.ROWS:
        name, *flags = row.command.split()
        example = importlib.import_module(f"rl_mind.examples.{name}")
        config = parse_flags(example.Config, args=flags)
        stored = json.loads((results.DATA / f"{row.key}.json").read_text("utf-8"))
        remedy = f"run `hatch run results {row.key}`"
        assert stored["settings"] | {"seed": 0} == config.settings(), remedy
        assert [run["seed"] for run in stored["runs"]] == list(range(row.seeds)), remedy


def test_the_tables_show_the_stored_runs(results):
    for section in results.SECTIONS:
        rows = {x: results.stored_runs(x.key) for x in results.ROWS if x.section == section}
        assert results.table(section, rows) in (DOCS / "results.md").read_text("utf-8")


def test_a_chosen_row_is_run_and_fails_if_it_does_not_learn(results, tmp_path, monkeypatch):
    rows = importlib.import_module("result_rows")
    chosen = rows.Row(
        "tiny", "grid", "q_learning --size 3 --steps 80", rows.returns(2), "7 (80)", seeds=2
    )
    monkeypatch.setattr(results, "ROWS", [chosen, rows.Row("other", "grid", "ppo", None)])
    monkeypatch.setattr(results, "DOCS", tmp_path)
    for module in (rows, results):
        monkeypatch.setattr(module, "DATA", tmp_path / "data")
    page = tmp_path / "results.md"
    page.write_text("Above\n<!-- table: control -->\nstale\n<!-- end of table -->\nBelow\n")
    monkeypatch.setattr(sys, "argv", ["results.py", "ti*"])

    with pytest.raises(SystemExit, match="did not learn their task: tiny"):
        results.main()
    text = page.read_text()
    assert text.startswith("Above") and text.endswith("Below\n") and "stale" not in text
    assert "| 7 (80) |" in text
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["tiny.json"]
    assert (tmp_path / "images" / "results-control.png").stat().st_size > 1000
