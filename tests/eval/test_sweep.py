"""Sweeps in the calling process: storing, resuming, changed configs and failures."""

import enum
import functools
import json
import math
import random
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from tqdm import tqdm

from rl_mind.evaluation import EvalResult
from rl_mind.experiment import load_results, sweep
from tests.core.fingerprint import fingerprint

FIXTURE = Path(__file__).parent / "fixtures" / "sweep-v1"


@dataclass(frozen=True)
class Config:
    lr: float = 0.5
    hidden: tuple = (8, 8)


class Trainer:
    """A `train` that notes its calls, and relies on the sweep to seed it."""

    def __init__(self, fail=None):
        self.calls, self.fail = [], fail or {}

    def __call__(self, config, seed):
        self.calls.append((config, seed))
        if seed in self.fail:
            raise self.fail[seed]
        metrics = {"numpy": np.random.rand(), "python": random.random()}  # noqa: NPY002
        return [EvalResult(step, torch.rand(3), step == 10, metrics=metrics) for step in (10, 20)]


run = functools.partial(sweep, n_jobs=1)


def histories(results):
    return fingerprint(
        {name: [(r.seed, r.history) for r in runs] for name, runs in results.items()}
    )


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_results_are_exact_and_load_back(tmp_path):
    results = run(Trainer(), {"b": Config(), "a": {"lr": 1}}, np.array([3, 1]), tmp_path)
    assert list(results) == ["b", "a"]
    assert [r.seed for r in results["b"]] == [3, 1]
    first = results["b"][0]
    expected = torch.rand(3, generator=torch.Generator().manual_seed(3))
    assert fingerprint(first.history[0].rewards) == fingerprint(expected)
    assert first.history[0].metrics["python"] == random.Random(3).random()
    assert first.config == {"lr": 0.5, "hidden": [8, 8]}
    assert first.versions["numpy"] == np.__version__
    loaded = load_results(str(tmp_path))
    assert histories({name: runs[::-1] for name, runs in loaded.items()}) == histories(results)
    with pytest.raises(KeyError, match="The names are"):
        results["c"]


def test_running_again_does_only_what_is_missing(tmp_path):
    unbroken = run(Trainer(), {"a": Config()}, range(4), tmp_path / "unbroken")
    with pytest.raises(KeyboardInterrupt):
        run(Trainer({2: KeyboardInterrupt()}), {"a": Config()}, range(4), tmp_path / "broken")
    before, train = files(tmp_path), Trainer()
    resumed = run(train, {"a": Config()}, range(4), tmp_path / "broken")
    assert [seed for _, seed in train.calls] == [2, 3]
    assert histories(resumed) == histories(unbroken)
    assert before.items() < files(tmp_path).items()
    assert [r.seed for r in run(train, {"a": Config()}, [1], tmp_path / "broken")["a"]] == [1]
    assert len(train.calls) == 2


def test_the_caller_and_other_runs_are_left_alone(tmp_path):
    def train(config, seed):
        config["layers"].append(torch.get_num_threads())
        seen.append(config["layers"])
        return SimpleNamespace(history=Trainer()(config, seed))

    seen, config, threads = [], {"layers": []}, torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        before = fingerprint(config, generators=True)
        run(train, {"a": config}, [0, 1], tmp_path)
        assert fingerprint(config, generators=True) == before
        assert (seen, torch.get_num_threads()) == ([[1], [1]], 2)
    finally:
        torch.set_num_threads(threads)


Mode = enum.Enum("Mode", "ON OFF")


@dataclass(frozen=True)
class OtherConfig(Config):
    pass


@pytest.mark.parametrize(
    ("old", "new", "match"),
    [
        (Config(), replace(Config(), lr=0.25), "lr: 0.5 -> 0.25"),
        (Config(), OtherConfig(), "class: 'Config' -> 'OtherConfig'"),
        ({"net": Config()}, {"net": Config(hidden=(8,))}, r"net.hidden: \[8, 8\] -> \[8\]"),
        ({"a": 1}, {"a": 1, "b": None}, "b: added"),
        ({"clip": math.inf}, {"clip": math.nan}, "clip"),
        ({"mode": Mode.ON, "tags": {"x", "y"}}, {"mode": Mode.OFF, "tags": {"y", "x"}}, "OFF'\\)"),
        ({"act": torch.nn.ReLU}, {"act": torch.nn.Tanh}, "Tanh"),
        ({"act": torch.nn.ELU(1.0)}, {"act": torch.nn.ELU(2.0)}, "alpha=2"),
        ({"f": functools.partial(max, 1)}, {"f": functools.partial(max, 2)}, "f.args"),
        ({"mask": np.zeros(2000)}, {"mask": np.eye(1, 2000, 1000)[0]}, "mask"),
        (np.float32(0.5), Path("x"), "value: 0.5 -> 'x'"),
    ],
)
def test_a_changed_config_is_refused_before_anything_runs(tmp_path, old, new, match):
    run(Trainer(), {"a": old}, [0], tmp_path)
    before, train = files(tmp_path), Trainer()
    run(train, {"a": old}, [0], tmp_path)
    with pytest.raises(ValueError, match=f"'a' has changed.*{match}"):
        run(train, {"fresh": Config(), "a": new}, [1], tmp_path)
    assert not train.calls
    assert files(tmp_path) == before


def test_files_of_two_configs_in_one_folder_do_not_load(tmp_path):
    run(Trainer(), {"a": Config(), "b": Config(lr=1)}, [0, 1], tmp_path)
    shutil.copy(tmp_path / "b/seed-1.json", tmp_path / "a")
    with pytest.raises(ValueError, match="must not mix"):
        load_results(tmp_path)


@pytest.mark.parametrize("error", [ZeroDivisionError("diverged"), SystemExit("diverged")])
def test_a_failure_is_reported_costs_no_other_run_and_is_retried(tmp_path, capsys, error):
    with pytest.warns(UserWarning, match="1 of 3 runs failed.*'a' seed 1"):
        results = run(Trainer({1: error}), {"a": Config()}, range(3), tmp_path)
    (failure,) = results.failures
    assert [r.seed for r in results["a"]] == [0, 2]
    assert "raise self.fail[seed]" in failure.traceback and "diverged" in failure.traceback
    assert failure.traceback in capsys.readouterr().err
    assert load_results(tmp_path).failures == [failure]
    assert len(run(Trainer(), {"a": Config()}, range(3), tmp_path)["a"]) == 3
    assert sorted(path.name for path in files(tmp_path)) == [f"seed-{s}.json" for s in range(3)]


@pytest.mark.parametrize(("returned", "match"), [(None, "must return"), ([], "empty history")])
def test_a_wrong_return_value_is_a_failure(tmp_path, returned, match):
    with pytest.warns(UserWarning, match="failed"):
        results = run(lambda config, seed: returned, {"a": {}}, [0], tmp_path)
    assert match in results.failures[0].traceback
    assert results.to_pandas()[["seed", "failed"]].values.tolist() == [[0, True]]


def test_there_is_one_progress_bar(tmp_path, capsys):
    def train(config, seed):
        with tqdm(total=5, desc="inner") as bar:
            bar.update(5)
        return [EvalResult(bar.n, torch.ones(1), True)]

    assert run(train, {"a": {}}, [0, 1], tmp_path)["a"][0].history[0].step == 5
    shown = capsys.readouterr().err
    assert "2/2" in shown and "inner" not in shown
    train({}, 0)
    assert "inner" in capsys.readouterr().err


def test_any_name_stays_inside_the_folder_and_comes_back(tmp_path):
    names = ["../up", "a/b", "a%2Fb", "γ=0.9", "lr: 1e-3?", ".", "TD3 + norm"]
    run(Trainer(), dict.fromkeys(names, 1), [0], tmp_path / "sweep")
    assert {path.parent.parent for path in files(tmp_path)} == {tmp_path / "sweep"}
    assert sorted(load_results(tmp_path / "sweep")) == sorted(names)


def test_files_are_strict_json_even_with_nan(tmp_path):
    history = [EvalResult(1, torch.tensor([-math.inf]), False, metrics={"loss": math.nan})]
    results = run(lambda config, seed: history, {"a": {}}, [0], tmp_path)
    assert fingerprint(results["a"][0].history) == fingerprint(history)
    json.loads((tmp_path / "a/seed-0.json").read_text(), parse_constant=pytest.fail)


def test_a_failed_write_leaves_no_half_result(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        run(Trainer(), {"a": {}}, [0], tmp_path)
    assert not files(tmp_path)


def test_the_table_has_a_row_per_evaluation(tmp_path):
    results = run(Trainer(), {"a": Config(), "b": Config(lr=1.0)}, [0, 1], tmp_path)
    table = results.to_pandas()
    assert table.shape == (8, 9)
    last, result = table.iloc[-1], results["b"][1].history[1]
    assert last[["name", "seed", "step", "config.lr"]].tolist() == ["b", 1, 20, 1.0]
    assert (last["mean_return"], last["metrics.numpy"]) == (result.mean, result.metrics["numpy"])


def test_the_version_1_folder_opens_and_resumes(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    results = load_results(tmp_path)
    assert [(f.name, f.seed) for f in results.failures] == [("lr/2", 1)]
    last = results["base"][1].history[-1]
    assert (last.step, last.rewards.tolist(), last.is_best) == (20, [1.5, 20.0], True)
    assert last.metrics == {"bias": 0.25, "loss": math.inf}
    train = Trainer()
    run(train, {"base": Config(), "lr/2": Config(lr=0.25)}, [0, 1], tmp_path)
    assert train.calls == [(Config(lr=0.25), 1)]


@pytest.mark.parametrize(
    ("old", "new", "match"),
    [
        ("]\n}", "", "not a valid result"),
        ('"version": 1', '"version": 2', "version 2.*Upgrade"),
        ("rl-mind run", "other", "format is 'other'"),
        ('"seed": 1', '"seed": 0', "holds seed 0"),
        ('"is_best": true', '"is_best": "false"', "'is_best' must be of type bool"),
        ('"step": 20', '"step": 20.5', "'step' must be of type int"),
        ('"rewards"', '"returns"', "'rewards' is missing"),
    ],
)
def test_a_bad_file_is_named(tmp_path, old, new, match):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "base/seed-1.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"seed-1.json.*{match}"):
        load_results(tmp_path)


def test_a_file_saved_again_by_another_tool_reads_the_same(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    path = tmp_path / "base/seed-1.json"
    text = path.read_text().replace('"step": 20', '"step": 20.0').replace('"inf"', "Infinity")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert histories(load_results(tmp_path)) == histories(load_results(FIXTURE))


def test_a_folder_without_results_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError, match="holds no run folder"):
        load_results(tmp_path)


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ({"train": None}, "train must be"),
        ({"configs": [Config()]}, "configs must map"),
        ({"configs": {0.1: Config()}}, "configs must map"),
        ({"configs": {}}, "empty"),
        ({"configs": {"td3": 1, "TD3": 2}}, "only by case"),
        ({"configs": {"a": {"f": lambda: 1}}}, r"configs\['a'\].f .*unnoticed"),
        ({"configs": {"a": object()}}, "unnoticed"),
        ({"seeds": 5}, r"range\(5\)"),
        ({"seeds": []}, "empty"),
        ({"seeds": [1, 2, 1]}, r"repeats \[1\]"),
        ({"seeds": [0.5]}, "integer"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"backend": "threads"}, "backend"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, change, match):
    arguments = {"train": Trainer(), "configs": {"a": Config()}, "seeds": [0]} | change
    with pytest.raises((TypeError, ValueError), match=match):
        run(directory=tmp_path, **arguments)
    assert not list(tmp_path.iterdir())
