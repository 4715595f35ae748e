import multiprocessing
import os
import signal
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import psutil
import pytest
import torch
from joblib.externals.loky import ProcessPoolExecutor

from rl_mind.env import VecEnv
from tests.collect.toys import Counter, Dice


class Fragile(Counter):
    """Misbehaves when its action is not zero."""

    def __init__(self, how):
        super().__init__()
        self.how = how
        if how == "refuse":
            raise KeyError("no such level")

    def step(self, action):
        if action[0]:
            {"raise": lambda: 1 / 0, "die": lambda: os._exit(3), "hang": lambda: time.sleep(99)}[
                self.how
            ]()
        return super().step(action)


class GlobalNoise(Counter):
    def reset(self, *, seed=None, options=None):
        return np.float32([np.random.random()]), {}  # noqa: NPY002


@pytest.fixture(autouse=True)
def _leaves_no_process():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ("raise", RuntimeError, r"(?s)sub-environment 3 .*ZeroDivisionError"),
        ("die", RuntimeError, r"died \(code 3\) at or after sub-environment 3"),
        ("hang", TimeoutError, "sub-environment 3 gave no answer in 2 s"),
    ],
)
def test_a_failing_worker_is_named_and_all_stop(how, error, message):
    timeout = 2 if how == "hang" else 60
    env = VecEnv(Fragile, 5, backend="async", num_workers=2, worker_timeout=timeout, how=how)
    env.reset()
    with pytest.raises(error, match=message):
        env.step(torch.tensor([0.0, 0, 0, 1, 0]))
    with pytest.raises(RuntimeError, match="workers have stopped"):
        env.reset()
    env.close()


def test_a_failure_to_build_is_reported():
    with pytest.raises(RuntimeError, match="no such level"):
        VecEnv(Fragile, 2, backend="async", how="refuse")


def test_a_reset_right_after_an_ending_swallows_no_action():
    with VecEnv(Counter, 2, backend="async", length=1) as env:
        env.reset()
        assert env.step(torch.zeros(2)).terminated.all()
        env.reset()
        assert env.step(torch.zeros(2)).reward.tolist() == [1, 1]


def test_workers_do_not_share_the_global_generator():
    with VecEnv(GlobalNoise, 2, backend="async", num_workers=2) as env:
        assert len(env.reset().unique()) == 2
        with pytest.raises(RuntimeError, match="other processes"):
            _ = env.gym_unwrapped


def test_the_seed_decides_what_workers_draw_from_the_global_generator():
    def draws(seed):
        with VecEnv(GlobalNoise, 3, seed, backend="async", num_workers=2) as env:
            return torch.cat([env.reset(), env.reset()]).flatten().tolist()

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1), *draws(1000)}) == 18


@pytest.mark.parametrize("platform", sorted({sys.platform, "darwin"}))
def test_workers_start_inside_joblibs_workers(platform):
    def first_obs_as_on_platform():
        # macOS and Windows spawn their workers.
        with mock.patch("rl_mind.env._backends._pool.sys", platform=platform):
            return first_obs(), multiprocessing.get_start_method()

    def first_obs():
        with VecEnv("CartPole-v1", 2, 0, backend="async") as env:
            return env.reset().tolist()

    with ProcessPoolExecutor(1) as pool:
        assert pool.submit(first_obs_as_on_platform).result() == (first_obs(), "loky")


def test_a_mistyped_attribute_leaves_the_workers_running():
    with VecEnv(Counter, 3, backend="async", num_workers=2) as env:
        with pytest.raises(RuntimeError, match="lenght"):
            env.gym_env.get_attr("lenght")
        assert env.gym_env.get_attr("length") == (3, 3, 3)


def test_a_forgotten_env_stops_its_workers():
    before = len(multiprocessing.active_children())
    env = VecEnv(Dice, 2, backend="async", num_workers=2)
    assert len(multiprocessing.active_children()) == before + 2
    del env


SPAWNING_SCRIPT = """
import multiprocessing, os
import gymnasium as gym
from rl_mind.env import VecEnv

if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    gym.register("Mine-v0", lambda: gym.make("CartPole-v1").unwrapped)
    env = VecEnv("Mine-v0", 2, 0, wrappers=[lambda x: x], backend="async", num_workers=1)
    print(env.reset().equal(VecEnv("CartPole-v1", 2, 0).reset()), flush=True)
    os._exit(0)
"""


def test_spawned_workers_know_the_parents_ids_and_end_with_it(tmp_path):
    (tmp_path / "main.py").write_text(SPAWNING_SCRIPT)
    # The output ends only once the worker, which inherited it, is gone too.
    output = subprocess.check_output([sys.executable, tmp_path / "main.py"], timeout=120)
    assert output.split()[-1] == b"True"


UNGUARDED_SCRIPT = """
import multiprocessing, sys
from rl_mind.env import VecEnv

multiprocessing.set_start_method(sys.argv[1] or multiprocessing.get_start_method(), force=True)
print(VecEnv("CartPole-v1", 2, backend="async", num_workers=1).reset().shape[0])
"""


def run_unguarded(folder, method):
    (folder / "main.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, folder / "main.py", method]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_on_linux_a_script_needs_no_guard(tmp_path):
    assert run_unguarded(tmp_path, "").stdout == "2\n"


@pytest.mark.parametrize(
    "method", sorted({"spawn", "forkserver"} & set(multiprocessing.get_all_start_methods()[1:]))
)
def test_a_missing_guard_is_named(tmp_path, method):
    last_line = run_unguarded(tmp_path, method).stderr.splitlines()[-1]
    assert last_line.startswith("RuntimeError") and '"__main__":` guard' in last_line


class WithServer(Fragile):
    """Starts a process, as the games that run apart from Python do, and never stops it."""

    def __init__(self, how):
        super().__init__(how)
        self.server = multiprocessing.get_context("fork").Process(target=time.sleep, args=(999,))
        self.server.start()
        self.server_pid = self.server.pid


def ends(pid):
    for _ in range(600):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    os.kill(pid, signal.SIGKILL)
    return False


needs_groups = pytest.mark.skipif(os.name == "nt", reason="Windows has no process groups")


@needs_groups
@pytest.mark.parametrize("how", ["close", "raise", "die", "hang"])
def test_an_environment_may_start_a_process_which_ends_with_the_worker(how):
    timeout = 2 if how == "hang" else 60
    with VecEnv(WithServer, 2, backend="async", worker_timeout=timeout, how=how) as env:
        env.reset()
        servers = env.gym_env.get_attr("server_pid")
        assert all(map(psutil.pid_exists, servers))
        if how != "close":
            with pytest.raises((RuntimeError, TimeoutError), match="sub-environment 1"):
                env.step(torch.tensor([0.0, 1]))
    assert [ends(pid) for pid in servers] == [True, True]


LEAVING_SCRIPT = """
import multiprocessing, os, signal, sys
from rl_mind.env import VecEnv
from tests.collect.test_workers import WithServer

def main():
    global env
    env = VecEnv(WithServer, 2, backend="async", num_workers=2, how="")
    workers = [worker.pid for worker in multiprocessing.active_children()]
    print(*workers, *env.gym_env.get_attr("server_pid"), flush=True)

if sys.argv[1] == "returns in a child":
    multiprocessing.get_context("fork").Process(target=main).start()
else:
    main()
if sys.argv[1] == "is killed":
    os.kill(os.getpid(), signal.SIGKILL)
"""


@needs_groups
@pytest.mark.parametrize("how", ["returns", "returns in a child", "is killed"])
def test_nothing_outlives_a_parent_that_never_closes(tmp_path, pytestconfig, how):
    command = [sys.executable, "-c", LEAVING_SCRIPT, how]
    with (tmp_path / "pids").open("w") as output:
        subprocess.run(command, stdout=output, cwd=pytestconfig.rootpath, timeout=120)
    assert [ends(int(pid)) for pid in (tmp_path / "pids").read_text().split()] == [True] * 4
