"""What `store_studies.py` kept of the last release opens, resumes and runs."""

import json
import pickle
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from rl_mind import checkpoint
from rl_mind.__main__ import main
from rl_mind.actors import RandomActor
from rl_mind.data import NStepAccumulator, load_dataset
from rl_mind.datasets import load_demonstrations
from rl_mind.env import VecEnv
from rl_mind.examples import td3
from rl_mind.experiment import Between, StackConfig, UsageError, load_results, play, sweep
from tests.compat.store_studies import RUNS, configs, flags_of, run_script
from tests.compat.versions import OTHER_DRAWS

pytestmark = pytest.mark.filterwarnings("ignore::rl_mind.stats.FewSeedsWarning")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    shutil.unpack_archive(Path(__file__).with_name("studies-abd0584.zip"), folder)
    return folder


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # It is slow.


def score_of(folder):
    result = json.loads((folder / "result.json").read_text())
    return pytest.approx(result.get("mean_returns", [result["mean_return"]])[0], rel=1e-3)


@pytest.mark.parametrize("run", RUNS)
def test_a_finished_run_plays_with_no_flag(run, stored):
    assert play(stored / "finished" / run)["mean_return"] == score_of(stored / "finished" / run)


def test_an_edited_script_plays_once_it_is_trusted(stored):
    folder = stored / "finished" / "sac_ln"
    with pytest.raises(UsageError, match="--trust"):
        play(folder)
    assert play(folder, trust=True)["mean_return"] == score_of(folder)


@pytest.mark.parametrize("by", ["example", "copy"])
@pytest.mark.parametrize("run", [*RUNS, "sac_ln"])
def test_a_stopped_run_resumes_to_where_it_would_have_ended(run, by, stored):
    name, flags = flags_of(run.removesuffix("_ln"))
    folder = shutil.copytree(stored / "stopped" / run, Path("outputs", f"{name}-20260101-120000"))
    if by == "copy":
        with patch("sys.argv", ["copy.py", *flags, "--resume"]):
            run_script(stored / "copies" / f"{run if run == 'sac_ln' else name}.py")
    elif run == "sac_ln":
        with pytest.raises(SystemExit, match="another file began"):
            main(["train", name, *flags, "--resume"])
        return
    else:
        main(["train", name, *flags, "--resume"])
    ours, theirs = (
        checkpoint.read(x / "checkpoint", "actor") for x in (folder, stored / "finished" / run)
    )
    assert json.loads((folder / "result.json").read_text())["steps"] >= 256
    if name not in OTHER_DRAWS:
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)


def test_the_copy_of_compare_runs(stored, capsys):
    with patch("sys.argv", ["compare.py", "--seeds=2", "--steps=1008", "--jobs=1"]):
        run_script(stored / "copies" / "compare.py")
    assert "Welch" in capsys.readouterr().out


def test_the_dataset_opens(stored):
    assert [len(episode) for episode in load_dataset(stored / "pendulum.data")] == [200, 200]
    assert len(load_demonstrations(stored / "pendulum.data", VecEnv("Pendulum-v1", 1))) == 400


def test_the_sweeps_runs_count_as_done_whatever_the_code(stored):
    folder = shutil.copytree(stored / "sweep", "sweep")
    results = sweep(lambda *_: 1 / 0, configs(), range(2), folder, n_jobs=1)
    for runs in (*results.values(), *load_results(folder).values()):
        assert [run.history[0].mean for run in runs] == [0, 1]


def test_the_pickles_open(stored):
    old = pickle.loads((stored / "objects.pickle").read_bytes())
    old["network"](old["env"].reset()).mean().backward()
    torch.testing.assert_close(old["network"].bias.grad, torch.ones(3, 1, 1))
    torch.testing.assert_close(old["normalizer"](old["rollout"].reward), old["scaled"])
    assert len(NStepAccumulator(2, 1).push(old["rollout"][2:])) == 5 * 6
    assert "a" in old["summary"].to_markdown()


def test_the_pickles_of_a_runs_objects_open(stored):
    old = pickle.loads((stored / "run-objects.pickle").read_bytes())
    assert (old["grid"].render() == old["frame"]).all()
    assert old["configs"] == [StackConfig(steps=5, seeds=(3, 4)), td3.Config(lr=0.5)]
    assert old["others"][0] == Between(2, 8) and isinstance(old["others"][1], UsageError)
    evaluator = old["result"].evaluator
    evaluator.run_if_needed(9, RandomActor(evaluator.env.action_space))
    for now, then in zip(evaluator.members, old["members"], strict=True):
        assert [x.step for x in now.history] == [5, 9]
        assert (now.seed, now.history[0].mean) == (then.seed, then.best_reward)


def test_pickle_finds_each_public_class_and_function_where_it_was():
    for path in Path(__file__).with_name("names-abd0584.txt").read_text().split():
        module, name = path.split(":")
        assert pickle.loads(f"c{module}\n{name}\n.".encode()).__name__ == name
