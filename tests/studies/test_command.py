"""`rl-mind sweep`, as a student uses it."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch

from rl_mind._common.code._importing import fresh_modules
from rl_mind.examples import plain_dqn, q_learning
from rl_mind.experiment import TrainingRun, load_best, load_results, sweep
from rl_mind.runs import _run
from tests.faults.scripts import command, edit, files, last_line, python

TINY = "--steps 48 --warmup 8 --batch-size 4 --hidden 4"
TINY += " --num-envs 2 --eval-every 24 --eval-episodes 2"


@pytest.fixture(autouse=True)
def mine(in_a_folder):
    command("copy plain_dqn")
    Path("plain_dqn.py").rename("mine.py")
    edit("mine.py", "    gamma: float", "    extra: float = 0.0\n    gamma: float")


def study(words, options="--jobs 1"):
    with fresh_modules({"mine"}):
        command(f"sweep {words} {TINY} {options}")
    with Path("study/summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def runs(folder="study"):
    return sorted(
        x.parent.relative_to(folder).as_posix() for x in Path(folder).glob("*/seed*/config.json")
    )


def test_a_study_is_ordinary_runs_and_grows_by_what_is_missing(capsys):
    rows = study("plain_dqn mine.py --vary lr=1e-3,0.01 --seeds 2")
    names = [f"{x},lr={y}" for x in ("mine", "plain_dqn") for y in (0.001, 0.01)]
    assert runs() == [f"{name}/seeds-0-1" for name in names]
    assert sorted(row["name"] for row in rows) == [name.replace(",", ", ") for name in names]
    assert rows[0]["name"] in capsys.readouterr().out

    command(f"train plain_dqn {TINY} --lr 0.01 --seeds 2 --out alone --quiet")
    alone, swept = last_line(capsys), load_results("study")["plain_dqn,lr=0.01"]
    assert alone["mean_returns"] == [run.test_return for run in swept]
    weights = (load_best(x, seed=1).state_dict() for x in ("alone", swept[0].folder))
    torch.testing.assert_close(*weights, rtol=0, atol=0)

    command("play study")
    best = load_results("study")[rows[0]["name"].replace(" ", "")]
    chosen = max(best, key=lambda run: max(result.mean for result in run.history))
    assert last_line(capsys)["mean_return"] == pytest.approx(chosen.test_return)

    before = {x: y for x, y in files("study").items() if "seeds-0-1" in x.parts}
    rows = study("plain_dqn --vary lr=0.01 --vary gamma=0.98,0.5 --seeds 3")
    added = set(runs()) - {f"{name}/seeds-0-1" for name in names}
    assert added == {"plain_dqn,lr=0.01/seed-2", "plain_dqn,lr=0.01,gamma=0.5/seeds-0-2"}
    assert before.items() <= files("study").items()
    assert sorted(int(row["runs"]) for row in rows) == [2, 2, 2, 3, 3]
    commands = Path("study/commands.txt").read_text().splitlines()
    assert [shlex.split(x)[-2:] for x in commands] == [["--stack", "2"], ["--stack", "3"]]
    assert all(x in Path("study/report.html").read_text("utf-8") for x in commands)


def test_a_worker_imports_a_file_and_a_program_may_lack_a_setting(capsys):
    study("mine.py --vary extra=1 --seeds 1", "--jobs 2")
    rows = study("plain_dqn mine.py --vary extra=1,2 --seeds 1")
    assert sorted(row["name"] for row in rows) == ["mine, extra=1", "mine, extra=2", "plain_dqn"]
    assert "plain_dqn has no setting extra" in capsys.readouterr().err
    assert (
        Path("study/mine,extra=1.0/seed-0/script.py").read_bytes() == Path("mine.py").read_bytes()
    )


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (_run._folder, "store_recipe", 1),
        (TrainingRun, "running", 1),
        (TrainingRun, "running", 15),
        (TrainingRun, "_save_evaluations", 25),
        (TrainingRun, "finish", 1),
    ],
)
def test_killed_at_any_point_it_carries_on_to_the_same_end(owner, name, call, monkeypatch):
    monkeypatch.setattr(_run, "SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr(_run, "SHARE_OF_TIME_FOR_CHECKPOINTS", -1)
    original, calls = getattr(owner, name), []

    def dying(*args):
        calls.append(1)
        if len(calls) == call:
            raise Killed
        return original(*args)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, dying)
        study("plain_dqn --seeds 2")
    running, steps = TrainingRun.running, []
    monkeypatch.setattr(_run, "SECONDS_BETWEEN_CHECKPOINTS", 60)
    monkeypatch.setattr(TrainingRun, "running", lambda run: steps.append(run.steps) or running(run))
    study("plain_dqn --seeds 2")
    assert steps[0] == {15: 26, 25: 48}.get(call, 48 if name == "finish" else 0)
    command(f"train plain_dqn {TINY} --seeds 2 --out alone --quiet")
    folders = Path("alone"), Path("study/plain_dqn/seeds-0-1")
    for file in ("evaluations.json", "best-seed-1.pt"):
        assert len({(folder / file).read_bytes() for folder in folders}) == 1


def test_edited_code_is_refused_or_run_again():
    study("mine.py --seeds 1")
    edit("mine.py", "gamma * next_value", "0.5 * gamma * next_value")
    with pytest.raises(SystemExit, match="--on-code-change rerun or another --out"):
        study("mine.py --seeds 1")
    [row] = study("mine.py --seeds 1 --on-code-change rerun")
    assert row["runs"] == "1"
    assert Path("study/mine/seed-0/script.py").read_bytes() == Path("mine.py").read_bytes()
    assert len(list(Path().glob("study/mine/replaced-*/seed-0/checkpoint"))) == 1


def test_a_copy_with_the_examples_name_is_another_program():
    Path("mine.py").rename("plain_dqn.py")
    study("plain_dqn --seeds 1")
    with fresh_modules({"plain_dqn"}):
        rows = study("plain_dqn.py --seeds 1 --lr 0.1")
    assert sorted(row["name"] for row in rows) == ["plain_dqn, lr=0.005", "plain_dqn.py, lr=0.1"]


def test_an_edit_concerns_every_setting_of_its_program():
    study("mine.py --vary lr=1,2 --seeds 1")
    edit("mine.py", "    extra: float", "    new: int = 0\n    extra: float")
    with pytest.raises(SystemExit, match="code has changed"):
        study("mine.py --vary lr=3 --seeds 1")
    rows = study("mine.py --vary lr=3 --seeds 1 --on-code-change keep")
    assert [row["program"] for row in rows] == ["mine"] * 3
    rows = study("mine.py --vary new=0,1 --lr 1 --seeds 1 --on-code-change rerun")
    assert sorted(row["name"] for row in rows) == [
        f"mine, lr={x}, new={y}" for x, y in ("10", "11", "30")
    ]


def test_other_settings_under_a_name_that_is_taken_get_a_longer_one():
    study("plain_dqn --vary lr=1 --seeds 1")
    study("plain_dqn --vary lr=1 --gamma 0.5 --seeds 1")
    assert runs() == ["plain_dqn,lr=1.0,gamma=0.5/seed-0", "plain_dqn,lr=1.0/seed-0"]


def test_a_setting_that_always_fails_keeps_its_row_until_the_code_changes(capsys):
    edit("mine.py", "progress = min(", "1 / config.extra\n            progress = min(")
    with pytest.raises(SystemExit, match="--stack 1 may save"):
        study("mine.py --vary extra=0,1 --seeds 2")
    assert re.search(
        r"mine, extra=0 +0 \(2 failed\)(?s:.*)seeds 0, 1 failed", capsys.readouterr().out
    )
    edit("mine.py", "1 / config.extra", "1 + config.extra")
    assert len(study("mine.py --vary extra=1 --seeds 1 --on-code-change rerun")) == 1


def test_a_failed_stack_is_tried_again_in_smaller_ones():
    edit(
        "mine.py",
        "progress = min(",
        "1 / (run.steps < 9 or 1 not in setup.seeds)\n            progress = min(",
    )
    for stack, failed in ((2, 2), (1, 1)):
        with pytest.raises(SystemExit, match=f"Failed runs: {failed}|No run has finished"):
            study(f"mine.py --seeds 2 --stack {stack}")
    assert [run.seed for run in load_results("study")["mine"]] == [0]


def test_a_failed_run_is_reported_and_the_rest_compared(capsys):
    edit(
        "mine.py",
        "progress = min(",
        "1 / (config.extra - config.seed)\n            progress = min(",
    )
    with pytest.raises(SystemExit, match="Failed runs: 1"):
        study("mine.py --vary extra=1,9 --seeds 2 --stack 1")
    assert "mine, extra=1, seed 1 failed: ZeroDivisionError" in capsys.readouterr().out
    with Path("study/summary.csv").open() as file:
        assert [(x["runs"], x["failed"]) for x in csv.DictReader(file)] == [("2", "0"), ("1", "1")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plain_dqn --vary lrr=1,2", "no program has a setting 'lrr'. Did you mean lr"),
        ("plain_dqn --gama 1", "Did you mean gamma"),
        ("plain_dqn --vary gamma=0.9,2", "^2$"),
        ("plain_dqn --vary lr=1e-3,fast", "^2$"),
        ("plain_dqn --vary lr=1e-3,", "takes a setting and its values"),
        ("plain_dqn --vary seed=1,2", "Use --seeds"),
        ("plain_dqn --vary lr=1 --vary lr=2", "twice"),
        ("plain_dqn --vary steps=8,16", "both given and varied"),
        (
            "plain_dqn --vary env=CartPole-v1,Pendulum-v1",
            "This was for: plain_dqn .* --env Pendulum-v1",
        ),
        ("plain_dqn --env CartPol-v1", "CartPol"),
        ("plain_dqn --device gpu", "Cannot use --device"),
        ("plain_dqn --seeds 0", "^2$"),
        ("plain_dqn --seeds 2 --stack 0", "^2$"),
        ("plain_dqn sacc", "no example named 'sacc'"),
        ("plain_dqn sac.py", "no file sac.py. For the example, write sac"),
        ("plain_dqn broken.py", "broken.py, line 2 raised NameError"),
        ("plain_dqn other.py", "must define train"),
        ("plain_dqn random.py", "also that of .*Rename"),
        ("mine.py old/mine.py", "also that of .*Rename"),
    ],
)
def test_a_mistake_is_refused_before_any_run(words, message, write):
    write("broken.py", "x = 1\ny")
    write("other.py", "x = 1")
    for name in ("random.py", "old/mine.py"):
        write(name, Path("mine.py").read_text("utf-8"))
    with pytest.raises(SystemExit, match=f"(?i){message}"):
        study(words)
    assert not Path("study").exists()


def test_a_run_is_named_after_its_file_and_resumes_under_either_name(capsys):
    python(f"mine.py {TINY} --quiet")
    [folder] = Path("outputs").glob("mine-*")
    assert json.loads((folder / "config.json").read_text())["example"] == "plain_dqn"
    shutil.move(folder, folder := Path("outputs/plain_dqn-20260101-120000"))
    python(f"mine.py {TINY} --quiet --resume --steps 60")
    assert str(folder) in capsys.readouterr().err


def test_in_python_a_program_without_stacks_gets_one_seed_at_a_time():
    configs = {"a": q_learning.Config(steps=16, size=3)}
    results = sweep(q_learning.train, configs, [4, 2], "study", n_jobs=1, stack=2)
    assert [run.folder.name for run in results["a"]] == ["seed-4", "seed-2"]


@pytest.mark.parametrize(
    ("train", "config", "message"),
    [
        (plain_dqn.train, {}, r"must take \(config, seed\)"),
        (plain_dqn.train, plain_dqn.Config(seeds=3), "which the sweep chooses"),
        ({"b": plain_dqn.train}, plain_dqn.Config(), "no function for the config 'a'"),
    ],
)
def test_in_python_a_config_that_does_not_fit_is_refused(train, config, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sweep(train, {"a": config}, [0], "study")
