"""Sweeps on real processes and on a real local Ray."""

import contextlib
import ipaddress
import itertools
import os
import secrets
import signal
import subprocess
import sys
import threading
import time

import gymnasium
import psutil
import pytest
import torch
from joblib.externals.loky.backend.process import LokyProcess

from rl_mind.evaluation import EvalResult
from rl_mind.experiment import load_results, sweep
from tests.core.fingerprint import fingerprint
from tests.eval import sweep_script

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def histories(results):
    return {(r.name, r.seed): fingerprint(r.history) for runs in results.values() for r in runs}


def finish(folder):
    """Do in this process what the folder lacks."""
    try:
        return sweep_script.main(folder, "processes", 1)
    finally:
        del gymnasium.registry["Short-v0"]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    results = finish(tmp_path_factory.mktemp("reference") / "sweep")
    assert len({repr(history) for history in histories(results).values()}) == 6
    return histories(results)


def wait_until(condition, seconds=100):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start_hanging_sweep(tmp_path):
    """Start the script, and wait until it has stored seeds 0 and 1 and hangs in seed 2."""
    started = []

    def start(backend, n_jobs, hanging):
        (tmp_path / "hang-2").touch()
        command = [sys.executable, sweep_script.__file__, tmp_path / "sweep", backend, str(n_jobs)]
        # A Ray of its own, with a token of its own: Ray would store one in the home folder.
        ray = {"RAY_ADDRESS": "local", "RAY_AUTH_TOKEN": secrets.token_hex()}
        # As older versions do by default, it hides the GPUs from a task that reserves none.
        ray |= {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1", "CUDA_VISIBLE_DEVICES": "7"}
        env = os.environ | ray | {"OMP_NUM_THREADS": "2"}
        script = psutil.Popen(command, env=env, stdout=subprocess.DEVNULL, start_new_session=True)
        started.append(script)

        def ready():
            assert script.poll() is None, "the sweep ended early"
            stored = list(tmp_path.glob("sweep/*/seed-*"))
            return len(stored) == 4 and len(list(tmp_path.glob("hanging-*"))) >= hanging

        wait_until(ready)
        started.extend(script.children(recursive=True))
        (tmp_path / "hang-2").unlink()
        return script, started[1:]

    yield start
    for process in started:
        if not is_gone(process):
            process.kill()


def test_a_crash_costs_one_run_and_a_kill_leaves_no_orphan(tmp_path, expected, start_hanging_sweep):
    (tmp_path / "crash-1").touch()
    script, children = start_hanging_sweep("processes", 2, hanging=2)
    script.kill()
    script.wait()
    wait_until(lambda: all(map(is_gone, children)), seconds=20)

    partial = load_results(tmp_path / "sweep")
    (failure,) = partial.failures
    assert (failure.name, failure.seed) == ("own", 1)
    assert "process died" in failure.traceback
    assert len(histories(partial)) == 3
    (tmp_path / "crash-1").unlink()
    assert histories(finish(tmp_path / "sweep")) == expected


def test_ray_gives_the_same_results_on_loopback_and_stops_on_ctrl_c(
    tmp_path, expected, start_hanging_sweep
):
    pytest.importorskip("ray")
    script, children = start_hanging_sweep("ray", 1, hanging=1)
    names, sockets = set(), []
    for process in (script, *children):
        with contextlib.suppress(psutil.NoSuchProcess):  # Ray ends its idle workers.
            names.add(process.name())
            sockets += process.net_connections("inet")
    assert {"raylet", "gcs_server"} <= names
    hosts = {ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end}
    assert hosts and all((getattr(h, "ipv4_mapped", None) or h).is_loopback for h in hosts), hosts
    os.killpg(script.pid, signal.SIGINT)
    assert script.wait(60) != 0
    wait_until(lambda: all(map(is_gone, children)), seconds=30)

    assert {path.read_text() for path in tmp_path.glob("hanging-*")} == {"7"}
    assert len(histories(load_results(tmp_path / "sweep"))) == 4
    assert histories(finish(tmp_path / "sweep")) == expected


def test_a_sweep_on_processes_returns_its_results_and_ends_them(tmp_path, expected):
    folder = tmp_path / "sweep"
    before = set(psutil.Process().children())
    finish(folder)
    (folder / "own/seed-1.json").unlink()
    try:
        assert histories(sweep_script.main(folder, "processes", -1)) == expected
    finally:
        del gymnasium.registry["Short-v0"]
    left = set(psutil.Process().children()) - before
    assert all("resource_tracker" in " ".join(child.cmdline()) for child in left)


def test_what_cannot_be_sent_to_a_worker_is_refused_at_once(tmp_path):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be sent.*n_jobs=1"):
        sweep(lambda config, seed: lock, {"a": {}}, [0], tmp_path, n_jobs=2)


LIMITED_SWEEP = """
import resource, sys
from rl_mind.experiment import sweep

def train(config, seed):
    import torch
    from rl_mind.evaluation import EvalResult
    return [EvalResult(1, torch.ones(1), True)]

resource.setrlimit(resource.RLIMIT_NOFILE, (36, 36))
sweep(train, {f"c{i}": i for i in range(40)}, [0], sys.argv[1], n_jobs=int(sys.argv[2]))
"""


def test_36_descriptors_serve_five_workers_and_too_many_are_refused(tmp_path):
    def attempt(n_jobs):
        command = [sys.executable, "-c", LIMITED_SWEEP, tmp_path, str(n_jobs)]
        return subprocess.run(command, capture_output=True, text=True)

    error = attempt(40).stderr.splitlines()[-1]
    assert "OSError" in error and "Too many open files. Lower n_jobs" in error
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    done = attempt(5)
    assert done.returncode == 0, done.stderr
    assert [len(runs) for runs in load_results(tmp_path).values()] == [1] * 40


def test_runs_under_way_are_stored_when_a_dead_worker_cannot_be_replaced(tmp_path, monkeypatch):
    def train(config, seed):
        if seed == 0:
            os._exit(3)
        while not refused.exists():
            time.sleep(0.05)
        return [EvalResult(1, torch.ones(1), True)]

    def start_only_two(process):
        if next(starts) > 2:
            refused.touch()
            raise BlockingIOError("Resource temporarily unavailable")
        start(process)

    refused, starts, start = tmp_path / "refused", itertools.count(1), LokyProcess.start
    monkeypatch.setattr(LokyProcess, "start", start_only_two)
    with pytest.raises(OSError, match=r"temporarily unavailable.*ulimit -u"):
        sweep(train, {"a": {}}, range(3), tmp_path, n_jobs=2)
    results = load_results(tmp_path)
    assert [run.seed for run in results["a"]] == [1]
    assert [(f.seed, f.traceback.splitlines()[-1]) for f in results.failures] == [(0, "Exit 3")]
