"""Reports on run folders whose numbers are known."""

import csv
import io
import json
import re
import shutil
from pathlib import Path

import pytest
from PIL import Image

from rl_mind.experiment import UsageError, load_results, play, report
from rl_mind.studies import _figures
from tests.faults.scripts import command, edit

COMPAT = Path(__file__).parents[1] / "compat"


def run(folder, seed, evaluations, test, name="algo", code="x = 1", **settings):
    (folder := Path(folder)).mkdir(parents=True)
    settings = {"example": name, "env": "Task-v0", "steps": 20, "seed": seed, "lr": 0.1} | settings
    history = [
        {"step": 10 * (1 + place), "is_best": False, "metrics": {}, "rewards": [mean]}
        for place, mean in enumerate(evaluations)
    ]
    contents = {"config": settings, "evaluations": {"version": 1, "histories": [history]}}
    contents |= {} if test is None else {"result": {"mean_return": test}}
    for file, content in contents.items():
        (folder / f"{file}.json").write_text(json.dumps(content))
    (folder / "script.py").write_text(code)


def rows(*folders):
    report(folders or "runs", "out")
    with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
        return {(row["name"], row["task"]): row for row in csv.DictReader(file)}


def test_groups_are_ranked_by_evaluations_and_scored_on_tests():
    for seed, test in enumerate([1, 2, 3, 4, 100]):
        run(f"runs/a{seed}", seed, [9, 5], test, lr=0.1)
        run(f"runs/b{seed}", seed, [0, 8], 4, lr=0.2, code="x = 1  # A comment.")
    first, second = rows().values()
    assert (first["name"], first["best_evaluation"]) == ("algo, lr=0.1", "9.0")
    assert (first["mean"], first["iqm"], first["config.lr"]) == ("22.0", "3.0", "0.1")
    assert float(first["low"]) < 22 < float(first["high"])
    assert float(second["chance_best_beats_it"]) == pytest.approx(0.3)  # One win, and one tie.
    assert "show no difference" in Path("out/report.html").read_text("utf-8")


def test_other_code_environments_and_budgets_are_never_pooled():
    run("runs/a", 0, [1, 1], 1)
    run("runs/b", 1, [2, 2], 2, code="x = 2")
    run("runs/c", 2, [3, 3], 3, env="Other-v0")
    run("runs/d", 3, [4], 4, steps=10)
    run("runs/e", 4, [5, 5], 5, env_kwargs={"g": 9})
    assert {key: row["mean"] for key, row in rows().items()} == {
        ("algo", "Task-v0, 20 steps"): "1.0",
        ("algo #2", "Task-v0, 20 steps"): "2.0",
        ("algo", "Other-v0, 20 steps"): "3.0",
        ("algo", "Task-v0, 10 steps"): "4.0",
        ("algo", "Task-v0 (g=9), 20 steps"): "5.0",
    }
    assert len(load_results("runs")) == 5


def test_repeated_unfinished_and_diverged_runs_are_named_and_not_counted():
    run("runs/a", 0, [1, 1], 1)
    run("runs/again", 0, [1, 1], 1)
    run("runs/stopped", 1, [7], None)
    run("runs/diverged", 2, [1, "nan"], 1)
    [row] = rows("runs", "runs/a").values()
    assert (row["runs"], row["failed"]) == ("1", "1")
    page = Path("out/report.html").read_text("utf-8")
    assert all(str(Path("runs", name)) in page for name in ("again", "stopped", "diverged"))
    with pytest.warns(UserWarning, match="left out"):
        assert [x.seed for x in load_results("runs").failures] == [2]


def test_pooling_runs_whose_code_is_unknown_is_said():
    for seed in range(3):
        run(f"runs/{seed}", seed, [1, 1], 1, code="")
    assert report("runs", "out").count("no copy of their code") == 1


def test_runs_with_no_step_in_common_are_still_compared():
    run("runs/a", 0, [1], 1)
    run("runs/b", 1, [3], 3)
    edit("runs/b/evaluations.json", '"step": 10', '"step": 12')
    assert [row["mean"] for row in rows().values()] == ["2.0"]


def test_without_every_test_all_are_scored_on_their_last_evaluation():
    run("runs/a", 0, [1, 2], 50)
    run("runs/b", 0, [1, 3], None, lr=1)
    assert [(x["measure"], x["mean"]) for x in rows().values()] == [
        ("last evaluation", "3.0"),
        ("last evaluation", "2.0"),
    ]


def test_names_stay_text_and_the_page_stands_alone(draws):
    for lr in ("<script>$x^$", "=1+1"):
        run(f"runs/{len(lr)}", 0, [1, 2], 1, name="=cmd|<b>γ", lr=lr, env="<img src=x>")
    assert all(row["name"].startswith("'=") for row in rows().values())
    page = Path("out/report.html").read_text("utf-8")
    assert not re.search(r"<script|<b>|<img src=x|<link|https?:", page)
    assert page.count('src="data:image/png') == 2
    with Image.open(io.BytesIO(Path("out/curves.png").read_bytes())) as picture:
        assert picture.width > picture.height


def test_a_setting_has_a_panel_and_a_program_one_colour(monkeypatch):
    run("runs/stock", 0, [1, 1], 1, name="stock")
    for depth in (10, 2):
        run(f"runs/{depth}", 0, [depth, depth], 1, name="mine", depth=depth)
    figures = []
    monkeypatch.setattr(_figures, "_png", lambda figure: figures.append(figure) or b"")
    rows()
    drawn = {
        ax.get_title(): {line.get_color(): line.get_ydata()[0] for line in ax.lines}
        for ax in figures[0].axes
    }
    assert [*drawn.items()] == [("depth=2", {"C0": 2, "C1": 1}), ("depth=10", {"C0": 10, "C1": 1})]
    assert figures[0].axes[0].get_ylim()[1] > 10


def test_the_log_stands_in_for_a_deleted_checkpoint_of_an_earlier_release():
    command("train plain_dqn --steps 32 --eval-every 16 --num-envs 2 --seeds 2 --out runs --quiet")
    curves = []
    for name in ("evaluations.json", "checkpoint", "best.pt"):
        [runs] = load_results("runs").values()
        curves.append([(x.seed, y.step, round(y.mean, 3)) for x in runs for y in x.history])
        Path("runs", name).unlink()
    assert len(curves[0]) == 4 and curves[0] == curves[1] == curves[2]


def test_the_folders_of_earlier_releases_are_read():
    shutil.unpack_archive(COMPAT / "studies-abd0584.zip", "old")
    shutil.unpack_archive(COMPAT / "runs-1.0.0.zip", "older")
    for folder in [*Path().glob("old*/finished/*")]:
        [runs] = load_results(folder).values()
        result = json.loads((folder / "result.json").read_text())
        assert [x.test_return for x in runs] == result.get("mean_returns", [result["mean_return"]])
        assert runs[0].history[-1].step == result["steps"]
    found = rows("old/finished/sac", "old/finished/sac_ln", "old/sweep")
    assert {"sac", "sac (edited)", *load_results("old/sweep")} == {name for name, _ in found}


@pytest.mark.parametrize("file", ["config.json", "result.json", "evaluations.json"])
def test_a_damaged_file_is_named_and_nothing_is_written(file):
    run("runs/a", 0, [1, 1], 1)
    Path("runs/a", file).write_text('{"half')
    with pytest.raises(SystemExit, match=f"{file} is damaged"):
        command("compare runs --out out")
    assert not Path("out").exists()


def test_a_folder_without_runs_is_refused():
    run("runs/a", 0, [1, 1], 1)
    Path("empty").mkdir()
    for name, message in (("empty", "holds no run"), ("missing", "is not a folder")):
        with pytest.raises(SystemExit, match=f"{name} {message}"):
            command(f"compare runs {name}")


def test_playing_a_study_of_several_tasks_asks_for_one():
    run("study/a/seed-0", 0, [1, 1], 1)
    run("study/b/seed-0", 0, [1, 1], 1, env="Other-v0")
    with pytest.raises(UsageError, match="several tasks"):
        play("study")
