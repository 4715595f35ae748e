"""Marking a class, in which each submission goes wrong in a way of its own."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from rl_mind.__main__ import main
from rl_mind._common._spreadsheet import _as_text
from rl_mind.check import check_file
from rl_mind.check._marks import _program_in
from rl_mind.experiment import UsageError

SUBMISSIONS = {
    "=cmd().py": "def f(:\n",
    "007/agent.py": "def act():\n    return {}['é']\n",
    "007/start.py": "import agent\nagent.act()\n",
    "dies.py": "import os\nos._exit(7)\n",
    "exits.py": "import sys\nsys.exit()\n",
    "needs.py": "import no_such_module\n",
    "packed.zip": "",
    "spins.py": "while True:\n    pass\n",
    "notes.txt": "",
    ".ipynb_checkpoints/old.ipynb": "",
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(folder, files):
    for name, text in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    return Path(folder)


def test_each_submission_costs_only_its_own_row(capsys):
    write("class", SUBMISSIONS)
    with pytest.raises(SystemExit, match="1"):
        main(["check", "class", "--csv", "marks.csv", "--json", "--patience", "3"])
    with Path("marks.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["submission", "verdict", "finding", "where", "seconds"]
    assert [(x[0], x[1], x[2].split(".")[0], x[3].split(":")[0]) for x in rows] == [
        ("'007", "failed", "crash", str(Path("007", "agent.py"))),
        ("'=cmd().py", "failed", "syntax-error", "'=cmd().py"),
        ("dies.py", "failed", "crash", ""),
        ("exits.py", "unchecked", "It steps no Gymnasium environment in its own process", ""),
        ("needs.py", "unchecked", "ModuleNotFoundError: No module named 'no_such_module'", ""),
        ("packed.zip", "unchecked", "It is an archive", ""),
        ("spins.py", "failed", "hang", "spins.py"),
    ]
    marks = json.loads(capsys.readouterr().out)
    assert [x["submission"] for x in marks[:2]] == ["007", "=cmd().py"]
    assert "KeyError: 'é'" in marks[0]["report"] and marks[-1]["seconds"] > 3
    files = {x.relative_to("class").as_posix() for x in Path("class").rglob("*") if x.is_file()}
    assert files == set(SUBMISSIONS)


def test_a_timeout_is_a_row_and_ends_the_process(capsys):
    write(".", {"a.py": "while True:\n    pass\n"})
    before = psutil.Process().children(recursive=True)
    with pytest.raises(SystemExit, match="3"):
        main(["check", "--json", "a.py", "--timeout", "0.2"])
    (mark,) = json.loads(capsys.readouterr().out)
    assert (mark["verdict"], mark["finding"]) == ("undecided", "timeout")
    assert set(psutil.Process().children(recursive=True)) <= set(before)
    with pytest.raises(TimeoutError, match="Raise the timeout"):
        check_file("a.py", timeout=0.1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["a.py", "--csv", "a.py"], "would overwrite"),
        (["a.py", "--csv", "nowhere/marks.csv"], "cannot write"),
        (["a.py", "b.py"], "There is no b.py"),
        (["empty"], "holds no .py file"),
        ([".", "--timeout", "0"], "timeout must be"),
        ([".", "--jobs", "0"], "jobs must be"),
        ([".", "--seed", "-1"], "seed must be"),
        ([], "name a script"),
    ],
)
def test_bad_flags_are_refused_before_any_check(flags, words, capsys, monkeypatch):
    write(".", {"a.py": "work"}), Path("empty").mkdir()
    monkeypatch.delattr(subprocess, "Popen")
    with pytest.raises(SystemExit, match="2"):
        main(["check", *flags])
    assert words in capsys.readouterr().err and Path("a.py").read_text() == "work"


@pytest.mark.parametrize(
    ("files", "main_file", "program"),
    [
        (
            {"a.py": "from x.nets import Q", "x/nets.py": "from . import b", "x/b.py": ""},
            None,
            "a.py",
        ),
        (
            {"hw/hw.ipynb": r'["import os\n", "from dqn import A\n"]', "hw/dqn.py": ""},
            None,
            "hw.ipynb",
        ),
        ({"dqn.py": "", "plot.py": "", "test_dqn.py": "import dqn"}, None, "dqn.py"),
        ({"hw.py": "", "hw.ipynb": ""}, None, "hw.ipynb"),
        ({"train.py": "", "demo.py": ""}, None, "train.py"),
        ({"main.py": "", "q2.py": ""}, "q2.py", "q2.py"),
    ],
)
def test_the_program_of_a_folder_is_found(files, main_file, program):
    assert _program_in(write("one", files), main_file).name == program


def test_a_folder_with_two_programs_asks_for_a_name():
    with pytest.raises(UsageError, match="--main"):
        _program_in(write("one", {"q1.py": "", "q2.py": ""}), None)


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", "\t=1", " =1", "0042", "1-2", "1e5"])
def test_a_name_stays_text_in_a_spreadsheet(name):
    assert _as_text(name).startswith("'")


def test_the_command_leaves_torch_to_its_workers():
    code = "import sys, rl_mind._check_command; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
