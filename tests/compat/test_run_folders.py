"""The examples' folders from the first release play and resume."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from rl_mind import checkpoint
from rl_mind.__main__ import main
from rl_mind.examples import ppo
from rl_mind.experiment import TrainingRun, load_best, parse_flags, play
from tests.compat.store import RUNS, flags_of
from tests.compat.versions import OTHER_DRAWS

# These draw other random numbers than they did, so they go on to other weights.
REWRITTEN = ("ppo", "dqn", *OTHER_DRAWS)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    shutil.unpack_archive(Path(__file__).with_name("runs-1.0.0.zip"), folder)
    return folder


def result(folder):
    return json.loads((folder / "result.json").read_text())


@pytest.mark.parametrize("run", RUNS)
def test_a_finished_run_plays_as_it_scored_and_can_be_extended(run, stored, tmp_path):
    folder = shutil.copytree(stored / "finished" / run, tmp_path / "run")
    weights_only = shutil.copytree(folder, tmp_path / "weights", ignore=lambda *_: ["checkpoint"])
    expected = pytest.approx(result(folder)["mean_return"], rel=1e-3)
    assert play(folder)["mean_return"] == play(weights_only)["mean_return"] == expected
    main(["train", flags_of(run)[0], "--resume", "--out", str(folder), "--steps", "400", "--quiet"])
    assert result(folder)["steps"] >= 400


@pytest.mark.parametrize("run", RUNS)
def test_a_stopped_run_resumes_with_the_command_that_began_it(run, stored, tmp_path, monkeypatch):
    name, flags = flags_of(run)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NOTEBOOK_PROFILE", raising=False)
    folder = shutil.copytree(stored / "stopped" / run, Path("outputs", f"{name}-20260101-120000"))
    before = checkpoint.read(folder / "checkpoint", "evaluator")
    best = load_best(folder).state_dict()
    assert all(map(torch.equal, best.values(), before["best_actor"]["weights"].values()))

    main(["train", name, *flags, "--resume"])
    history = checkpoint.read(folder / "checkpoint", "evaluator")["history"]
    for now, then in zip(history[: len(before["history"])], before["history"], strict=True):
        torch.testing.assert_close({key: now[key] for key in then}, then)
    assert result(folder)["steps"] >= 256
    if name not in REWRITTEN:
        ours, theirs = (x / "checkpoint" for x in (folder, stored / "finished" / run))
        weights = [checkpoint.read(file, "actor") for file in (ours, theirs)]
        torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The loop was left")
@pytest.mark.parametrize("run", ["ppo", "ppo-continuous"])
def test_ppo_takes_the_step_that_its_former_optimiser_would_have(
    run, stored, tmp_path, monkeypatch
):
    folder = shutil.copytree(stored / "stopped" / run, tmp_path / "run")
    old = {x: checkpoint.read(folder / "checkpoint", x) for x in ("actor", "critic", "optimizer")}
    state, build = {}, TrainingRun.__init__

    def noting(run, name, config, evaluator, actor, **named):
        state.update(named, actor=actor)
        build(run, name, config, evaluator, actor, **named)

    monkeypatch.setattr(TrainingRun, "__init__", noting)
    monkeypatch.setattr(TrainingRun, "running", lambda *_: False)
    ppo.train(parse_flags(ppo.Config, args=["--resume", "--out", str(folder), "--quiet"]))
    for name in ("actor", "critic"):
        pairs = zip(state[name].state_dict().values(), old[name].values(), strict=True)
        assert all(torch.equal(*pair) for pair in pairs)

    (group,) = state["optimizer"].param_groups
    before = torch.nn.utils.parameters_to_vector(group["params"]).detach()
    sum(weight.sum() for weight in group["params"]).mul(0.01).backward()
    state["optimizer"].step()
    gradient, count = torch.full_like(before, 0.01), old["optimizer"]["count"] + 1
    mean = old["optimizer"]["mean"].lerp(gradient, 0.1 / (1 - 0.9**count))
    square = old["optimizer"]["square"].lerp(gradient**2, 0.001 / (1 - 0.999**count))
    expected = before - group["lr"] * mean / (square.sqrt() + 1e-5)
    after = torch.nn.utils.parameters_to_vector(group["params"])
    torch.testing.assert_close(after, expected, rtol=0, atol=1e-6)
