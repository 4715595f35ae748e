import os
import re
import shlex
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import IPython
import IPython.display
import pytest

from rl_mind.notebook import (
    is_notebook,
    outputs_directory,
    run_directory,
    setup_tensorboard,
    silence_known_warnings,
    video_display,
)

SHELLS = {
    "none": None,
    "terminal": type("Shell", (), {"__module__": "IPython.terminal.interactiveshell"})(),
    "jupyter": type("Shell", (), {"__module__": "ipykernel.zmqshell", "kernel": object()})(),
    "colab": type("Shell", (), {"__module__": "google.colab._shell", "kernel": object()})(),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "my course"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)
    return folder


@pytest.fixture
def enter(monkeypatch):
    """Pretend to run under one of SHELLS; gives the list of what gets displayed."""

    def enter(shell):
        shown = []
        monkeypatch.setattr(IPython, "get_ipython", lambda: SHELLS[shell])
        monkeypatch.setattr(IPython.display, "display", shown.append)
        return shown

    return enter


@pytest.fixture
def dashboards(monkeypatch):
    """The arguments of each TensorBoard that is started and then displayed."""
    ports, started = {}, []

    def start(arguments):
        ports[1234] = arguments
        return SimpleNamespace(info=SimpleNamespace(port=1234))

    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr("tensorboard.manager.start", start)
    monkeypatch.setattr("tensorboard.notebook.display", lambda port: started.append(ports[port]))
    return started


@pytest.mark.parametrize("shell", SHELLS)
def test_only_jupyter_and_colab_are_notebooks(enter, shell):
    enter(shell)
    assert is_notebook() is (shell in {"jupyter", "colab"})


def test_a_script_does_not_import_ipython(monkeypatch):
    monkeypatch.delitem(sys.modules, "IPython")
    assert not is_notebook()
    assert "IPython" not in sys.modules


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ("fast-test", "outputs-testing"),
        ("FAST_TEST", "outputs-testing"),
        ("Fast-Test", "outputs-testing"),
        ("full", "outputs"),
        ("", "outputs"),
    ],
)
def test_outputs_follow_the_profile(monkeypatch, profile, expected):
    monkeypatch.setenv("NOTEBOOK_PROFILE", profile)
    assert outputs_directory() == Path(expected)
    assert run_directory("a").parent == Path(expected)


def test_run_directory_is_dated_nested_and_empty():
    path = run_directory("dqn/lr=0.1")
    assert re.fullmatch(r"outputs/dqn/lr=0\.1-\d{8}-\d{6}", path.as_posix())
    assert list(path.iterdir()) == []


def test_simultaneous_runs_never_share_a_folder():
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(run_directory, ["lr=0.1"] * 20))
    assert len(paths) == 20
    assert paths == set(Path("outputs").iterdir())


@pytest.mark.parametrize("name", ["", "../run", "a/../../b", "absolute"])
def test_a_run_stays_inside_outputs(folder, name):
    with pytest.raises(ValueError, match="name must be a relative name"):
        run_directory(str(folder / name) if name == "absolute" else name)
    assert list(folder.parent.rglob("*")) == [folder]


def test_a_script_prints_a_command_that_survives_spaces(folder, capsys, dashboards):
    setup_tensorboard()
    command = capsys.readouterr().out.splitlines()[-1]
    program, flag, logs = shlex.split(command, posix=os.name != "nt")
    assert "tensorboard" in program
    assert (flag, logs.strip('"')) == ("--logdir", str(folder.resolve() / "outputs"))
    assert dashboards == []


def test_jupyter_starts_the_dashboard_on_a_click(folder, enter, dashboards):
    shown = enter("jupyter")
    setup_tensorboard()
    assert dashboards == []
    shown[0].children[0].click()
    assert dashboards == [["--logdir", str(folder.resolve() / "outputs")]]


def test_colab_starts_the_dashboard_at_once(folder, enter, dashboards):
    enter("colab")
    setup_tensorboard()
    assert dashboards == [["--logdir", str(folder.resolve() / "outputs")]]


def test_a_failed_start_gives_the_reason_and_the_command(enter, dashboards, monkeypatch):
    enter("colab")
    monkeypatch.setattr("tensorboard.manager.start", lambda _: SimpleNamespace(stderr="no port"))
    with pytest.raises(RuntimeError, match=r"no port.*--logdir"):
        setup_tensorboard()


def test_video_is_printed_in_a_script_and_embedded_in_a_notebook(enter, capsys):
    Path("clip.mp4").write_bytes(b"abc")
    video_display("clip.mp4")
    assert capsys.readouterr().out == "Video saved in clip.mp4\n"
    shown = enter("jupyter")
    video_display(Path("clip.mp4"), width="200px")
    html = shown[0]._repr_html_()
    assert "data:video/mp4;base64,YWJj" in html
    assert "width: 200px" in html


def test_a_missing_video_is_not_reported_as_saved(capsys):
    with pytest.raises(FileNotFoundError, match=r"gone\.mp4"):
        video_display("gone.mp4")
    video_display(None)
    assert capsys.readouterr().out == "No video was recorded\n"


def test_only_the_known_warning_is_silenced():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        silence_known_warnings()
        for category in (UserWarning, DeprecationWarning):
            warnings.warn("pkg_resources is deprecated as an API", category, stacklevel=1)
        warnings.warn("something else", stacklevel=1)
    assert [str(w.message) for w in caught] == ["something else"]
