"""Sweeps whose `train` takes several seeds at once."""

import functools
import json
import pickle
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from rl_mind import stats
from rl_mind.evaluation import EvalResult
from rl_mind.experiment import Run, load_results, sweep

TESTS = Path(__file__).parents[1]
run = functools.partial(sweep, n_jobs=1)


def history(score):
    return [EvalResult(10, torch.tensor([float(score)]), True)]


def evaluator(seeds):
    members = [SimpleNamespace(history=history(seed)) for seed in seeds]
    return SimpleNamespace(members=members, history=history(-1))


def train(config, seeds):
    return [history(seed) for seed in seeds]


@pytest.mark.parametrize(
    "train", [train, lambda _, seeds: evaluator(seeds), lambda _, seeds: evaluator(seeds).members]
)
def test_each_seed_gets_its_own_run_and_knows_its_stack(tmp_path, train):
    results = run(train, {"a": {}}, [4, 0, 1, 3, 2], tmp_path, stack=2)
    assert stats.final_scores(results["a"]).tolist() == [4, 0, 1, 3, 2]
    assert [r.stack for r in load_results(tmp_path)["a"]] == [(4, 0), (1, 3), (2,), (1, 3), (4, 0)]


def test_only_missing_seeds_are_stacked_and_the_bar_counts_runs(tmp_path, capsys):
    def noting(config, seeds):
        calls.append((config, seeds))
        return train(config, seeds)

    calls = []
    run(lambda config, seed: history(seed), {"a": "A"}, [0, 2], tmp_path)
    results = run(noting, {"a": "A", "b": "B"}, range(5), tmp_path, stack=2, on_code_change="keep")
    assert calls == [("B", (0, 1)), ("A", (1, 3)), ("B", (2, 3)), ("A", (4,)), ("B", (4,))]
    assert [r.stack for r in results["a"]] == [(0,), (1, 3), (2,), (1, 3), (4,)]
    shown = capsys.readouterr().err
    assert " 2/10" in shown and "10/10" in shown


def test_the_runs_of_a_stack_share_its_time(tmp_path, monkeypatch):
    clock = SimpleNamespace(perf_counter=iter([1, 13, 20, 25]).__next__)
    monkeypatch.setattr("rl_mind.sweeps._job.time", clock)
    results = run(train, {"a": {}}, range(4), tmp_path, stack=3)
    assert [r.seconds for r in results["a"]] == [4, 4, 4, 5]


def test_a_failed_stack_fails_each_seed_is_printed_once_and_is_retried(tmp_path, capsys):
    def diverging(config, seeds):
        return 1 / 0 if 1 in seeds else train(config, seeds)

    with pytest.warns(UserWarning, match="2 of 4 runs failed"):
        results = run(diverging, {"a": {}}, range(4), tmp_path, stack=2)
    assert [f.seed for f in results.failures] == [0, 1]
    assert load_results(tmp_path).failures == results.failures
    assert capsys.readouterr().err.count("ZeroDivisionError") == 1
    results = run(train, {"a": {}}, range(4), tmp_path, stack=4, on_code_change="keep")
    assert [r.stack for r in results["a"]] == [(0, 1), (0, 1), (2, 3), (2, 3)]
    assert not list(tmp_path.rglob("*.failed.txt"))


@pytest.mark.parametrize(
    ("stack", "returned", "match"),
    [
        (2, evaluator([0, 1, 2]), "seeds (0, 1), but returned 3"),
        (2, history(0) * 2, "one Evaluator or history per seed"),
        (2, SimpleNamespace(history=history(0)), "one Evaluator or history per seed"),
        (2, [history(0), []], "empty history"),
        (None, evaluator([0, 1, 2]), "Pass stack=3"),
    ],
)
def test_a_wrong_return_value_stores_no_run(tmp_path, stack, returned, match):
    with pytest.warns(UserWarning, match="2 of 2 runs failed"):
        results = run(lambda config, seeds: returned, {"a": {}}, [0, 1], tmp_path, stack=stack)
    assert match in results.failures[0].traceback
    assert not list(tmp_path.rglob("*.json"))


def test_a_stack_of_one_needs_no_keyword(tmp_path):
    results = run(lambda config, seed: evaluator([seed]), {"a": {}}, [7], tmp_path)
    assert stats.final_scores(results["a"]).tolist() == [7]


@pytest.mark.parametrize("stack", [0, -1, True, 2.0, (0, 1)])
def test_a_bad_size_writes_nothing(tmp_path, stack):
    with pytest.raises(ValueError, match="stack must be"):
        run(train, {"a": {}}, [0], tmp_path, stack=stack)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def high_precision():
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_stacks_seeding_and_precision_are_the_same_on_any_workers(tmp_path, high_precision, n_jobs):
    def train(config, seeds):
        assert torch.get_float32_matmul_precision() == "high"
        torch.set_float32_matmul_precision("medium")
        return [[EvalResult(1, draw, True)] for draw in torch.rand(len(seeds), 1)]

    results = sweep(train, {"a": {}}, range(5), tmp_path, n_jobs=n_jobs, stack=2)
    draws = [torch.rand(2, generator=torch.Generator().manual_seed(seed)) for seed in (0, 2, 4)]
    assert stats.final_scores(results["a"]).tolist() == torch.cat(draws)[:5].tolist()
    assert torch.get_float32_matmul_precision() == "high"


def test_a_precision_that_torch_cannot_tell_fails_no_run(tmp_path, monkeypatch):
    def refuse():
        raise RuntimeError("You have used a mix of the legacy and new APIs")

    monkeypatch.setattr(torch, "get_float32_matmul_precision", refuse)
    assert len(run(train, {"a": {}}, [0], tmp_path, stack=1)["a"]) == 1


def test_older_files_pickles_and_calls_are_stacks_of_one():
    stored = load_results(TESTS / "eval/fixtures/sweep-v1")
    assert [r.stack for r in stored["base"]] == [(0,), (1,)]
    pickled = zipfile.Path(TESTS / "compat/objects-1.0.0.zip", "Results.pickle").read_bytes()
    assert pickle.loads(pickled)["a"][0].stack == (0,)
    assert Run("a", 3, {}, [], 1.0, {}).stack == (3,)
    assert pickle.loads(pickle.dumps(Run("a", 3, {}, [], 1.0, {}, (2, 3)))).stack == (2, 3)


@pytest.mark.parametrize("stack", [2, [0], [1, None]])
def test_a_damaged_stack_is_named(tmp_path, stack):
    shutil.copytree(TESTS / "eval/fixtures/sweep-v1", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "base/seed-1.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"stack": stack}))
    with pytest.raises(ValueError, match=r"seed-1\.json is not a valid result"):
        load_results(tmp_path)
