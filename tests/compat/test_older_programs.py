"""The pickles here are `program.py`'s output under the version in their name."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from tests.compat import program
from tests.compat.versions import SAME_DRAWS

HERE = Path(__file__).parent
OLD_PACKAGE = HERE.parents[1] / ".cache" / "rl-mind-0.4.0"


@pytest.fixture(scope="module")
def ours():
    return program.run()


def tensors(run):
    history = [(result.step, result.rewards, result.is_best) for result in run["history"]]
    stored = [run["buffer"]._storage, run["buffer"]._pos, run["rollout"], vars(run["episode"])]
    return tree_leaves([run["weights"], history, stored])


@pytest.mark.parametrize("version", ["0.4.0", "1.0.0"])
def test_stored_runs_load_and_agree_with_todays(ours, version):
    stored = pickle.loads((HERE / f"run-{version}.pickle").read_bytes())
    if SAME_DRAWS:  # Not exact, because another processor rounds matrix products otherwise.
        assert_close(tensors(stored), tensors(ours), rtol=1e-3, atol=1e-3)
    stored["buffer"].add(ours["buffer"].sample(3))
    assert len(stored["buffer"].sample(5)) == 5
    assert stored["history"][0].metrics == {}
    assert len(stored["episode"].all_obs) == len(ours["episode"]) + 1


@pytest.mark.skipif(not OLD_PACKAGE.exists(), reason="run `hatch run fetch-old` first")
def test_the_same_weights_as_under_0_4_0_bit_for_bit(ours, tmp_path):
    def old_python(*arguments):
        env = {**os.environ, "PYTHONPATH": str(OLD_PACKAGE)}
        return subprocess.check_output([sys.executable, *arguments], env=env, text=True)

    assert str(OLD_PACKAGE) in old_python("-c", "import rl_mind.env as x; print(x.__file__)")
    old_python(HERE / "program.py", tmp_path / "run")
    theirs = pickle.loads((tmp_path / "run").read_bytes())["weights"]
    assert theirs.keys() == ours["weights"].keys()
    assert all(torch.equal(theirs[name], weight) for name, weight in ours["weights"].items())
