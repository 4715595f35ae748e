import runpy
import sys

import cs_lab
import pytest

from rl_mind.profiles import Profile


def test_the_ladder_has_two_rungs():
    assert issubclass(Profile, cs_lab.Profile)
    assert {rung.name: rung.value for rung in Profile} == {"FAST_TEST": 0, "FULL": 1}


@pytest.mark.parametrize(
    ("profile", "steps"), [(None, 30_000), ("full", 30_000), ("fast-test", 600), ("FAST_TEST", 600)]
)
def test_pick_follows_the_environment(monkeypatch, profile, steps):
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)
    if profile:
        monkeypatch.setenv("NOTEBOOK_PROFILE", profile)
    assert Profile.pick(30_000, fast_test=600) == steps


def test_a_missing_library_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "cs_lab", None)
    with pytest.raises(ImportError, match="pip install cs-lab"):
        runpy.run_path(sys.modules[Profile.__module__].__file__)
