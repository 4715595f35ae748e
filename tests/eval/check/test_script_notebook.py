"""A notebook's cells as plain Python."""

import json
import sys
from pathlib import Path

import pytest

from rl_mind._common import UsageError
from rl_mind.check._script._notebook import cells


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notebook(*sources, name="a.ipynb", encoding="utf-8"):
    listed = [{"cell_type": "code" if s else "markdown", "source": s or "# Hi"} for s in sources]
    Path(name).write_text(json.dumps({"cells": listed}), encoding=encoding)
    return Path(name)


def run(*sources):
    namespace = {}
    for source in cells(notebook(*sources)).values():
        exec(source, namespace)
    return namespace


def test_cells_are_numbered_as_a_reader_counts_them_however_they_are_stored():
    path = notebook(None, "a = 1\nb = 2", ["a = 1\r\n", "b = 2"], encoding="utf-8-sig")
    assert cells(path) == {2: "a = 1\nb = 2", 3: "a = 1\nb = 2"}


@pytest.mark.parametrize(
    "lines",
    [
        "%matplotlib inline",
        "!touch ran \\\n  it's (",
        "if True:\n    !touch ran",
        "x = !touch ran",
        "len?\n??len",
        "pip install gym",
        "# it's a (\n%load_ext x",
        "%%time",
        "#@title Setup\n%%capture out\n!touch ran",
        "%time y = (1\n  % 2)",
    ],
)
def test_magics_do_nothing_and_keep_the_line_numbers(lines):
    names = run(lines + "\nimport sys; line = sys._getframe().f_lineno")
    assert names["line"] == lines.count("\n") + 2
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "source",
    ["a = (5\n  % 3\n  != 1)", "a = 5 \\\n  % 3", 'a = """\n%d\n!x\nwhy?\n"""', "a = 1  # why?"],
)
def test_python_is_left_alone(source):
    assert cells(notebook(source)) == {1: source}


def test_timed_code_runs_and_other_cell_magics_do_not():
    names = run("%time a = 1", "b = %time a + 1", "%%bash\nb = 0", "  c = b\n  c += 1")
    assert names["c"] == 3


def test_files_are_written_and_run():
    sources = (
        "%%writefile x.py\nimport sys",
        "%%writefile -a x.py\ngot = __name__, sys.argv[1:]",
        "%run x.py --n 3\n%run ./b.ipynb",
    )
    cells(notebook(*sources))
    assert not Path("x.py").exists()
    notebook("also = got[0]", name="b.ipynb")
    before = list(sys.argv)
    names = run(*sources)
    assert (names["got"], names["also"]) == (("__main__", ["--n", "3"]), "__main__")
    assert sys.argv == before


def test_files_are_written_only_in_the_current_folder(tmp_path, monkeypatch):
    Path("copy").mkdir()
    monkeypatch.chdir("copy")
    run(f"%%writefile {tmp_path}/x.py\na = 1")
    assert list(tmp_path.rglob("x.py")) == [tmp_path / "copy/x.py"]


@pytest.mark.parametrize("content", [b"", b"<html>", b"\xff\x00\x01", b"[]", b'{"cells": [1]}'])
def test_what_is_no_notebook_is_refused(content):
    Path("a.ipynb").write_bytes(content)
    with pytest.raises(UsageError, match=r"a\.ipynb is not a notebook: it .* Save it again"):
        cells(Path("a.ipynb"))
