"""The API check, on a small package laid out like the real ones."""

import shutil

import pytest

from api_check import check_api
from tests.packaging.scratch import commit, edit
from workspace import Distribution, Refusal, git

INIT = 'from rl_mind.data._ring import Ring, Store, split\n\n__all__ = ["Ring", "Store", "split"]\n'
SHARED = 'from rl_mind.data._ring import lend\n\n__all__ = ["lend"]\n'
RING = """
class Store: ...


class Storage(Store):
    def clear(self): ...


class Ring(Storage):
    def __init__(self, capacity):
        self.capacity = capacity

    def sample(self, batch_size): ...

    def _grow(self): ...


def split(data, batch_size, shuffle=True): ...


def lend(rows): ...


def helper(): ...
"""


@pytest.fixture
def core(tmp_path):
    core = Distribution("rl-mind-core", tmp_path)
    for module in ("data", "nn", "_shared_core"):
        (core.folder / "src/rl_mind" / module).mkdir(parents=True)
    (core.folder / "src/rl_mind/__init__.pyi").touch()
    (core.folder / "src/rl_mind/nn/__init__.py").write_text("__all__ = []")
    (core.folder / "src/rl_mind/data/__init__.py").write_text(INIT)
    (core.folder / "src/rl_mind/data/_ring.py").write_text(RING)
    (core.folder / "src/rl_mind/_shared_core/__init__.py").write_text(SHARED)
    other = tmp_path / "packages/rl-mind-envs/src/rl_mind/envs"
    other.mkdir(parents=True)
    (other / "__init__.py").write_text("__all__ = []")
    core.pyproject.write_text('[project]\nversion = "1.10.0"\n')
    git("init", "--quiet", cwd=tmp_path)
    commit(tmp_path, "rl-mind-core-v1.10.0", "rl-mind-core-v1.9.0", "rl-mind-v3.0.0")
    return core


def verdict(core):
    return check_api(core, core.tagged_versions())


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("__init__.py", INIT, INIT.replace(", split", "").replace(', "split"', ""), "split"),
        ("_ring.py", "def sample(", "def draw(", "sample"),
        ("_ring.py", "self, batch_size", "self, size", "sample"),
        ("_ring.py", "self, capacity)", "self, capacity, device)", "__init__"),
        ("_ring.py", "self.capacity =", "self._capacity =", "capacity"),
        ("_ring.py", "data, batch_size", "batch_size, data", "split"),
        ("_ring.py", "shuffle=True", "shuffle=False", "split"),
        ("_ring.py", "lend(rows)", "lend(rows, count)", "lend"),
        ("_ring.py", "Ring(Storage)", "Ring", "Ring.clear"),
    ],
)
def test_a_break_needs_a_major_version(core, file, old, new, named):
    edit(core.folder / "src/rl_mind/data" / file, old, new)
    with pytest.raises(Refusal, match=rf"breaks the API of rl-mind-core-v1\.10\.0:\n.*{named}"):
        verdict(core)
    edit(core.pyproject, "1.10.0", "2.0.0")
    assert "may break" in verdict(core)


def test_with_no_tag_a_commit_stands_in_and_must_be_there(core):
    assert check_api(core, [], "HEAD") == "rl-mind-core: keeps the API of HEAD."
    edit(core.folder / "src/rl_mind/data/_ring.py", "def sample(", "def draw(")
    with pytest.raises(Refusal, match=r"breaks the API of HEAD:\n.*sample"):
        check_api(core, [], "HEAD")
    with pytest.raises(Refusal, match="lacks 1234567"):
        check_api(core, [], "1234567")


def test_a_removed_module_is_a_break(core):
    shutil.rmtree(core.folder / "src/rl_mind/nn")
    with pytest.raises(Refusal, match=r"rl_mind\.nn"):
        verdict(core)


def test_another_members_break_is_not_this_ones(core):
    shutil.rmtree(core.root / "packages/rl-mind-envs")
    assert "keeps the API" in verdict(core)


def test_additions_and_private_changes_are_free(core):
    data = core.folder / "src/rl_mind/data"
    edit(data / "_ring.py", "shuffle=True", "shuffle=True, *, generator=None")
    edit(data / "_ring.py", "= capacity", "= int(capacity)")
    edit(data / "_ring.py", "_grow", "_widen")
    edit(data / "_ring.py", "helper", "assistant")
    (data / "_ring.py").rename(data / "_buffer.py")
    edit(data / "__init__.py", "_ring", "_buffer")
    edit(data.with_name("_shared_core") / "__init__.py", "_ring", "_buffer")
    assert verdict(core) == "rl-mind-core: keeps the API of rl-mind-core-v1.10.0."


def test_a_private_base_may_be_renamed_and_a_public_one_moved(core):
    folder = core.folder / "src/rl_mind/data"
    (folder / "_store.py").write_text("class Store: ...\n")
    moved = RING.replace("class Store: ...", "from rl_mind.data._store import Store")
    (folder / "_ring.py").write_text(moved.replace("Storage", "Rows"))
    assert "keeps the API" in verdict(core)
