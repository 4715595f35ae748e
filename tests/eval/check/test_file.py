"""`check_file`, and `rl-mind check`."""

import ast
import sys
from pathlib import Path

import numpy as np
import pytest

from rl_mind.__main__ import main
from rl_mind.check import check_file
from rl_mind.check._module import offers_train
from rl_mind.experiment import UsageError
from tests.benchmarks.planted import planted_bugs


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def copied(name, *edit):
    main(["copy", name])
    path = Path(f"{name}.py")
    if edit:
        path.write_text(path.read_text("utf-8").replace(*edit), "utf-8")
    return path


@pytest.mark.parametrize("name", ["plain_dqn", "tqc"])
def test_a_copied_example_passes_and_leaves_no_folder(name, tmp_path, capsys):
    main(["check", str(copied(name))])
    out = capsys.readouterr().out
    assert "Passed: no bug was found." in out and "The values follow the rewards" in out
    assert "actions, which the program does not take." in out
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.py"]


def test_a_bug_in_a_copy_is_shown_with_its_line(capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(copied("ppo", "optimizer.zero_grad()", "pass"))])
    out = capsys.readouterr().out
    assert out.count("stale-gradients") == 1
    assert "Where:        ppo.py:" in out and "Code:         optimizer.step()" in out


def test_a_plain_file_may_import_its_neighbour(tmp_path, monkeypatch):
    (folder := tmp_path / "work").mkdir()
    (folder / "my_learner.py").write_text(planted_bugs("tuning")[0].source())
    (folder / "main.py").write_text("from my_learner import train\n")
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = list(sys.path)
    report = check_file(folder / "main.py")
    assert sys.path == before and "my_learner" not in sys.modules
    assert (report.findings[0].name, Path(report.findings[0].file).name) == (
        "broadcast",
        "my_learner.py",
    )
    assert "Continuous actions, on which the program does not start" in report.unchecked[-1]


def test_a_program_that_starts_on_neither_kind_gets_its_crash():
    Path("a.py").write_text("def train(task):\n    1 / 0\n")
    assert [(x.name, x.line) for x in check_file("a.py").findings] == [("crash", 2)]


def test_options_may_be_numpy_numbers():
    Path("a.py").write_text("def train(task):\n    raise KeyError(task.steps)\n")
    seconds = {"patience": np.float32(30), "timeout": np.float32(300)}
    (finding,) = check_file("a.py", seed=np.int64(1), steps=np.int64(50_000), **seconds).findings
    assert "KeyError: 50000" in finding.observed


@pytest.mark.parametrize("steps", [np.int64(0), np.float64(5), True])
def test_steps_must_be_a_whole_number(steps):
    with pytest.raises(UsageError, match="steps must be"):
        check_file("a.py", steps=steps)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "Cannot read a.py"),
        (b"from rl_mind.experiment import RunConfig as Config\ntrain = id\n", "no field env"),
    ],
)
def test_a_file_that_cannot_be_checked_is_refused(content, words, capsys):
    if content is not None:
        Path("a.py").write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        main(["check", "a.py"])
    assert words in capsys.readouterr().err


def test_training_at_the_top_level_of_a_module_is_stopped():
    Path("a.py").write_text("def train(task):\n    pass\nwhile True:\n    pass\n")
    (finding,) = check_file("a.py", patience=0.2).findings
    assert (finding.name, finding.file) == ("hang", "a.py") and finding.line in (3, 4)


def test_an_exercise_is_told_every_function_that_it_lacks():
    main(["copy", "plain_dqn", "--exercise"])
    assert [(x.name, x.title) for x in check_file("plain_dqn.py").findings] == [
        ("not-written", "`td_target` is not written yet."),
        ("not-written", "`q_loss` is not written yet."),
    ]


@pytest.mark.parametrize(
    ("source", "is_offered"),
    [
        ("def train(task): ...", True),
        ("from mine import train", True),
        ("def train(job):\n    return Learned(f)\ncheck(train)", True),
        ("import rl_mind\nclass Config(rl_mind.AgentConfig): ...\ndef train(c): f(train)", True),
        ("class Config(EnvConfig): ...\ndef train(c): ...\ntrain(Config())", False),
        ("def train(task): ...\ntrain('CartPole-v1')", False),
        ("def train(q, memory): ...\nfor _ in range(9): step()", False),
        ("from rl_mind.env import VecEnv\nclass Config: ...\ndef train(c): ...\ntrain(1)", False),
        ("from mine import train\ntrain()", False),
        ("train = True\nif train: go()", False),
    ],
)
def test_a_scripts_own_train_is_not_taken_for_the_contract(source, is_offered):
    assert offers_train(ast.parse(source)) == is_offered


def test_an_example_for_other_spaces_is_refused():
    with pytest.raises(UsageError, match="needs tabular observations"):
        check_file(copied("q_learning"))
