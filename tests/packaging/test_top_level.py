"""The meta-package's lazy `rl_mind/__init__.py`."""

import importlib
import sys

import pytest

import rl_mind
from clean_env import run
from workspace import ROOT, distributions

RE_EXPORTED = ["core", "data", "env", "collectors", "evaluation", "nn", "notebook", "rendering"]
RE_EXPORTED += ["capturing", "stacking"]


def test_every_public_name_imports_from_the_top_level():
    modules = [importlib.import_module(f"rl_mind.{name}") for name in RE_EXPORTED]
    assert rl_mind.__all__ == sorted(name for module in modules for name in module.__all__)
    for module in modules:
        for name in module.__all__:
            assert getattr(rl_mind, name) is getattr(module, name)
    assert set(rl_mind.__all__) <= set(dir(rl_mind))


def test_type_checkers_are_shown_the_same_modules():
    source = (ROOT / "packages/rl-mind/src/rl_mind/__init__.py").read_text("utf-8")
    for module in RE_EXPORTED:
        assert f"from rl_mind.{module} import *" in source
    for module in (module for member in distributions() for module in member.modules):
        assert f"import rl_mind.{module} as _{module}\n" in source
        assert f" {module} = _{module}\n" in source


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'VecEnvironment'"):
        rl_mind.VecEnvironment  # noqa: B018


def test_nothing_loads_or_registers_until_asked(tmp_path):
    program = """
import inspect, sys
import rl_mind
dir(rl_mind), hasattr(rl_mind, "__wrapped__"), hasattr(rl_mind, "typo")
assert not {"torch", "numpy", "gymnasium"} & set(sys.modules)

import gymnasium
before = set(gymnasium.registry)
rl_mind.batched
assert "torch" not in sys.modules
inspect.getmembers(rl_mind)
assert rl_mind.data.ReplayBuffer is rl_mind.ReplayBuffer
assert set(gymnasium.registry) == before

rl_mind.envs
print(*set(gymnasium.registry) - before)
"""
    assert "CartPoleContinuous-v1" in run(sys.executable, "-c", program, cwd=tmp_path).split()
