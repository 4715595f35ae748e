import importlib
import sys
import textwrap
from pathlib import Path

import pytest

from rl_mind._common.code._importing import fresh_modules


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    """An empty working folder, on the path, whose modules are forgotten afterwards."""
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    with fresh_modules({"algo", "helper", "nets", "myenv", "pkg"}):
        yield folder


@pytest.fixture
def write():
    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text), "utf-8")
        importlib.invalidate_caches()

    return write
