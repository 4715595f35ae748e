"""Sweeps that share a directory, and the names of their folders."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import PureWindowsPath

import pytest

from rl_mind.experiment import load_results
from rl_mind.sweeps._claims import claimed
from rl_mind.sweeps._configs import describe
from tests.eval.test_sweep import Config, Trainer, files, run

WAITING_SWEEP = """
import sys
from rl_mind.experiment import sweep

def train(config, seed):
    print("training", flush=True)
    sys.stdin.read()

sweep(train, {"a": {"lr": 1}}, [0], sys.argv[1], n_jobs=1)
"""


def test_a_running_sweep_keeps_its_names_and_a_killed_one_does_not(tmp_path):
    command, train = [sys.executable, "-c", WAITING_SWEEP, tmp_path], Trainer()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline().strip() == b"training"
            before = sorted(tmp_path.rglob("*"))
            with pytest.raises(ValueError, match=r"Another sweep.*'a' has changed.*lr: 1 -> 2"):
                run(train, {"fresh": {}, "a": {"lr": 2}}, [1], tmp_path)
            assert not train.calls and sorted(tmp_path.rglob("*")) == before
            assert len(run(train, {"b": {"lr": 2}}, [1], tmp_path)["b"]) == 1
        finally:
            first.kill()
    assert run(train, {"a": {"lr": 2}}, [0], tmp_path)["a"][0].config == {"lr": 2}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_two_sweeps_of_one_config_share_a_folder(tmp_path):
    def train(config, seed):
        run(Trainer(), {"a": config}, [0, 1], tmp_path)
        return Trainer()(config, seed)

    assert not run(train, {"a": Config()}, [0], tmp_path).failures
    assert [r.seed for r in load_results(tmp_path)["a"]] == [0, 1]


def test_of_two_rivals_that_begin_together_one_goes_on(tmp_path):
    barrier, decided = threading.Barrier(2), threading.Event()

    def rival(lr):
        barrier.wait()
        with claimed(tmp_path, {"a": describe(Config(lr), "a")}):
            decided.wait()

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(rival, lr) for lr in (1, 2)]
        wait(futures, timeout=60, return_when=FIRST_COMPLETED)
        decided.set()
    assert {type(future.exception()) for future in futures} == {ValueError, type(None)}
    assert not files(tmp_path)


def test_a_config_whose_every_run_failed_can_be_corrected(tmp_path):
    with pytest.warns(UserWarning, match="1 of 1 runs failed"):
        run(Trainer({0: ValueError()}), {"a": Config(lr=-1)}, [0], tmp_path)
    assert run(Trainer(), {"a": Config()}, [0], tmp_path)["a"][0].config["lr"] == 0.5


def test_a_folder_that_was_given_to_another_config_meanwhile_is_not_mixed(tmp_path):
    def train(config, seed):
        shutil.copy(tmp_path / "b/seed-1.json", tmp_path / "a")
        return Trainer()(config, seed)

    run(Trainer(), {"b": Config(lr=1)}, [1], tmp_path)
    with pytest.raises(ValueError, match="must not mix"):
        run(train, {"a": Config()}, [0], tmp_path)
    assert [r.seed for r in load_results(tmp_path)["a"]] == [1]


def test_no_folder_is_named_after_a_windows_device(tmp_path):
    devices = ["aux", "CON", "nul", "prn .x", "com1.x", "LPT9", "com²", "conin$"]
    names = [*devices, "auxiliary", "com10", "%61ux"]
    run(Trainer(), dict.fromkeys(names, 1), [0], tmp_path)
    folders = {path.name for path in tmp_path.iterdir()}
    assert {"%61ux", "%43ON", "%63om1.x", "auxiliary", "com10"} < folders
    assert not {PureWindowsPath(name) for name in folders} & set(map(PureWindowsPath, devices))
    assert sorted(load_results(tmp_path)) == sorted(names)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot make this folder")
def test_a_folder_stored_under_a_device_name_is_still_found(tmp_path):
    train = Trainer()
    run(train, {"aux": 1}, [0], tmp_path)
    (tmp_path / "%61ux").rename(tmp_path / "aux")
    run(train, {"aux": 1}, [0, 1], tmp_path)
    assert [seed for _, seed in train.calls] == [0, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["aux"]
    shutil.copytree(tmp_path / "aux", tmp_path / "%61ux")
    with pytest.raises(ValueError, match="second folder named 'aux'"):
        load_results(tmp_path)
