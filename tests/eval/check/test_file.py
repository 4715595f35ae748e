"""`check_file`, and `rl-mind check`."""

import functools
import re
import sys
from pathlib import Path

import pytest

from rl_mind.__main__ import main
from rl_mind.check import check_file
from rl_mind.experiment import UsageError
from tests.benchmarks.planted import planted_bugs
from workspace import ROOT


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


def test_the_finding_in_the_readme_is_real():
    path = copied("ppo", "rollout.terminated, rollout.truncated", "rollout.done, rollout.truncated")
    shown = (ROOT / "README.md").read_text("utf-8").split("```text\n")[1].split("\n```")[0]
    real = str(check_file(path, "discrete"))
    without_numbers = functools.partial(re.sub, r"-?\d[\d.,]*|\s", "")
    assert without_numbers(real).startswith(without_numbers(shown)), real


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


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "Cannot read a.py"),
        (b"", "has no function named train"),
        (b"def train(:\n", "is not a Python program"),
        (b"\xff\xfe\0\0", "is not a Python program"),
        (b"x = 1\nimport missing_module\n", "line 2 raised ModuleNotFoundError"),
        (b"from rl_mind.experiment import RunConfig as Config\ntrain = id\n", "no field env"),
    ],
)
def test_a_file_that_cannot_be_checked_is_refused(content, words, capsys):
    if content is not None:
        Path("a.py").write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        main(["check", "a.py"])
    assert words in capsys.readouterr().err


def test_an_example_for_other_spaces_is_refused():
    with pytest.raises(UsageError, match="needs discrete observations"):
        check_file(copied("q_learning"))
