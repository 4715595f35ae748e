"""Rules of the monorepo that no single install shows."""

import tomllib

import pytest
from mypy.main import process_options

from dependencies import development, lowest
from lint_imports import lint_imports
from tests.packaging.scratch import copy_repository
from workspace import META, NAMES, ROOT, Distribution, distributions


def settings(path):
    return tomllib.loads(path.read_text("utf-8"))


@pytest.mark.parametrize("name", NAMES)
def test_each_distribution_has_real_files_of_its_own(name):
    folder = Distribution(name).folder
    for file in ("README.md", "LICENSE", "CHANGELOG.md"):
        assert (folder / file).is_file() and not (folder / file).is_symlink()
    assert (folder / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()


def test_the_meta_package_pins_the_four_members():
    needs = [need for need in Distribution(META).requirements if need.marker is None]
    pins = {need.name: str(need.specifier) for need in needs if need.name in NAMES}
    assert pins == {each.name: f"=={each.version}" for each in distributions() if each.name != META}


def test_every_extra_that_is_asked_for_exists():
    # pip only warns about an unknown extra.
    for need in (need for member in distributions() for need in member.requirements):
        if need.name in NAMES:
            project = settings(Distribution(need.name).pyproject)["project"]
            assert need.extras <= project.get("optional-dependencies", {}).keys()


def test_the_root_project_repeats_the_extras():
    root = settings(ROOT / "pyproject.toml")["project"]["optional-dependencies"]
    meta = settings(Distribution(META).pyproject)["project"]["optional-dependencies"]
    assert root == {extra: [f"rl-mind[{extra}] @ {{root:uri}}/packages/rl-mind"] for extra in meta}


def test_every_dependency_has_a_lower_bound_and_is_installed_for_the_tests():
    needs = [need for each in distributions() for need in each.requirements]
    assert lowest().keys() == {need.name for need in needs} - set(NAMES)
    optional = {need.name for need in needs if need.marker} - set(NAMES)
    assert optional <= {need.name for need in development()}


def test_every_import_contract_can_fail(tmp_path, capfd):
    root = copy_repository(tmp_path)
    for portion, module, forbidden in [
        ("core", "data", "gymnasium"),
        ("envs", "batched", "torch"),
        ("envs", "envs", "rl_mind.returns"),
        ("collect", "env", "rl_mind.batched"),
        ("collect", "collectors", "rl_mind.stats"),
        ("collect", "_shared_collect", "rl_mind.core._tree"),
        ("eval", "stats", "rl_mind.env._recipe"),
    ]:
        path = root / f"packages/rl-mind-{portion}/src/rl_mind/{module}/_leak.py"
        path.write_text(f"def leak():\n    import {forbidden}\n")
    (root / "packages/rl-mind/src/rl_mind/examples/leak.py").write_text(
        "import rl_mind.plots._style"
    )
    (root / "packages/rl-mind-eval/src/rl_mind/runs/_ranges.py").write_text("from . import _config")
    assert lint_imports(root) != 0
    report = capfd.readouterr().out
    assert " 0 kept" in report and "No cycles are allowed in rl_mind.runs" in report
    assert "rl_mind.envs._leak -> rl_mind.returns" in report
    assert "rl_mind.collectors._leak -> rl_mind.stats" in report


def test_mypy_is_strict_on_all_source_and_sees_one_namespace(monkeypatch):
    monkeypatch.chdir(ROOT)
    sources, options = process_options([])
    patterns = ("packages/*/src/**/*.py", ".ci/*.py")
    modules = {ROOT / source.path: source.module for source in sources}
    assert modules.keys() == {file for pattern in patterns for file in ROOT.glob(pattern)}
    for file, module in modules.items():
        assert (module.split(".")[0] == "rl_mind") == file.is_relative_to(ROOT / "packages")
    assert options.disallow_untyped_defs and options.warn_return_any
