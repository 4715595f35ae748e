"""Sweeps on real processes and on a real local Ray."""

import contextlib
import ipaddress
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
