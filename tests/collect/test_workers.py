import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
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
        ("raise", RuntimeError, r"(?s)copy 3 .*ZeroDivisionError"),
        ("die", RuntimeError, r"died \(code 3\) at or after copy 3"),
        ("hang", TimeoutError, "copy 3 .* no answer in 2 s"),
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


def test_workers_start_inside_joblibs_workers():
    def first_obs():
        with VecEnv("CartPole-v1", 2, 0, backend="async") as env:
            return env.reset().tolist()

    with ProcessPoolExecutor(1) as pool:
        assert pool.submit(first_obs).result() == first_obs()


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
