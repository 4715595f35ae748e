"""The tutorials run in a real kernel, with their budgets shrunk by the fast profile."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"
WIDGET = "application/vnd.jupyter.widget-view+json"

# For each tutorial: how many figures and players it shows, and a last cell that checks its results.
EXPECTED = {
    "first_agent": (
        1,
        1,
        """
assert len(evaluator.history) >= 3 and evaluator.best_reward > 20
evaluator.visualize_best(video=True)
""",
    ),
    "broken_dqn": (
        0,
        0,
        """
names = [[finding.name for finding in each.findings] for each in (first, second, third)]
assert names == [["broadcast"], ["truncation-as-termination"], ["no-bootstrap"]], names
assert report.verdict == "passed", report
""",
    ),
    "gridworld": (
        3,
        1,
        """
free = ~barrier & (world.grid_map.distances > 0)
optimal = world.optimal_values(GAMMA)[free]
np.testing.assert_allclose(values.reshape(4, 5)[free], optimal, atol=1e-4)
np.testing.assert_allclose(table.q.amax(-1).numpy().reshape(4, 5)[free], optimal, atol=0.01)
assert all(run.history for run in runs.values())
""",
    ),
    "blackjack": (
        1,
        0,
        """
assert best_return - 0.002 < learnt_return <= best_return + 1e-12
shown = np.s_[12:21, 1:]  # At 21 with an ace, the learnt value is mostly that of a natural.
assert np.sqrt(np.mean((learnt.max(-1) - best.max(-1))[shown] ** 2)) < 0.05
noise = np.sqrt((1 / np.maximum(visits, 1)).sum(-1)).reshape(SIZES)  # Of the difference.
clear = abs(best[..., 0] - best[..., 1]) > 3 * noise
assert clear[shown].sum() > 120
assert (learnt.argmax(-1) == best.argmax(-1))[shown][clear[shown]].all()
""",
    ),
    "random_walk": (
        1,
        0,
        """
np.testing.assert_allclose(true_values[1:-1], np.arange(1, 6) / 6)
np.testing.assert_allclose(learnt["TD", 0.1][-1].mean(0), true_values, atol=0.04)
td, mc = ([errors[method, alpha] for alpha in ALPHAS[method]] for method in ("TD", "MC"))
assert (np.max(td, 0) < np.min(mc, 0))[20:].all()
assert errors["TD", 0.05][-1] < 0.045 < errors["TD", 0.1][-1] < errors["TD", 0.15][-1]
""",
    ),
    "tabular_control": (
        4,
        0,
        Path(__file__).with_name("tabular_control_check.py").read_text("utf-8"),
    ),
    "comparing_algorithms": (
        2,
        0,
        """
assert not results.failures, results.failures
assert [len(runs) for runs in results.values()] == [5, 5]
""",
    ),
}


def read(name):
    return nbformat.read(TUTORIALS / f"{name}.ipynb", as_version=4)


def test_every_tutorial_is_run_and_stores_no_output():
    assert {path.stem for path in TUTORIALS.glob("*.ipynb")} == set(EXPECTED)
    for notebook in map(read, EXPECTED):
        nbformat.validate(notebook)
        assert "widgets" not in notebook.metadata
        assert not any(c.get("outputs") or c.get("execution_count") for c in notebook.cells)


@pytest.mark.parametrize("name", EXPECTED)
def test_tutorial(name, tmp_path):
    figures, players, check = EXPECTED[name]
    notebook = read(name)
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    env = os.environ | {"NOTEBOOK_PROFILE": "fast-test", "IPYTHONDIR": str(tmp_path / "ipython")}
    env.pop("MPLBACKEND", None)  # The kernel's own back end shows figures inline.
    client = NotebookClient(notebook, timeout=180, resources={"metadata": {"path": tmp_path}})
    client.execute(env=env)

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]
    shown = [output.data for output in outputs if "data" in output]
    assert sum("image/png" in data for data in shown) == figures
    assert sum(WIDGET in data and "Play(" in data["text/plain"] for data in shown) == players
    has_video = any("data:video/mp4" in data.get("text/html", "") for data in shown)
    assert has_video == ("video=True" in check)
    assert not (tmp_path / "outputs").exists()
