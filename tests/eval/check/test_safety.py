"""Whatever a program does, the check ends, says why, and leaves nothing behind."""

import contextlib
import random
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.optim import optimizer as optimizers

from rl_mind.check import Learned, check


def surroundings():
    return (
        random.getstate(),
        np.random.get_state()[1].tolist(),  # noqa: NPY002
        torch.get_rng_state().tolist(),
        set(gym.registry),
        torch.autograd.backward,
        torch.distributions.Normal.log_prob,
        torch.nn.Module.load_state_dict,
        list(optimizers._global_optimizer_pre_hooks),
        list(optimizers._global_optimizer_post_hooks),
        torch.overrides._get_current_function_mode_stack(),
        torch.is_grad_enabled(),
        torch.get_num_threads(),
        threading.active_count(),
        signal.getsignal(getattr(signal, "SIGURG", signal.SIGINT)),
        sys.stdout,
        list(warnings.filters),
    )


@pytest.fixture(autouse=True)
def warmed_up():
    check(lambda task: None, "discrete")  # Torch imports more of itself on first use.


def checked(train, actions="discrete", **options):
    before = surroundings()
    try:
        return check(train, actions, **options)
    finally:
        assert surroundings() == before


def raises(task):
    torch.set_grad_enabled(False)
    torch.manual_seed(1), random.random(), print("noise")
    return {}["key"]


def exits(task):
    sys.exit("bye")


def never_stops(task):
    env = gym.make(task.env)
    while True:
        with contextlib.suppress(Exception):
            env.reset(), env.step(0)


def swallows_everything(task):
    env = gym.make(task.env)
    while True:
        try:
            env.reset(), env.step(0)
        except:  # noqa: E722
            continue


def never_resets(task):
    env = gym.make(task.env)
    env.reset()
    for _ in range(task.steps):
        env.step(0)


def acts_with_nan(task):
    env = gym.make(task.env)
    env.reset(), env.step(float("nan"))


def spins(task):
    while True:
        pass


def sleeps(task):
    time.sleep(3600)


def zeros(obs):
    return torch.zeros(len(obs))


@pytest.mark.parametrize(
    ("train", "name", "words", "line"),
    [
        (raises, "crash", "KeyError: 'key'", 3),
        (exits, "crash", "SystemExit: bye", 1),
        (never_stops, "ignores-budget", "stopped after 20,481", 4),
        (swallows_everything, "ignores-budget", "stopped after 20,481", 4),
        (never_resets, "missing-reset", "without a reset", 4),
        (acts_with_nan, "not-finite", "an action is NaN", 2),
    ],
)
def test_a_failure_is_a_finding_with_its_line(train, name, words, line, capsys):
    (finding,) = checked(train).findings
    assert finding.name == name and words in finding.observed
    assert (finding.file, finding.line) == (__file__, train.__code__.co_firstlineno + line)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("learned", "name", "words"),
    [
        (None, "crash", "NoneType"),
        (Learned(lambda obs: torch.zeros(len(obs), 2)), "crash", "shape [4, 2]"),
        (Learned(lambda obs: (zeros(obs), None)), "crash", "A `tuple` that does not fit"),
        (Learned(torch.nn.Linear(3, 1)), "crash", "It never was"),
        (Learned(lambda obs: zeros(obs) + 0.5), "crash", "0 or 1, but got 0.5"),
        (Learned(zeros, lambda obs: torch.zeros(len(obs), 2)), "crash", "shape [4, 2]"),
        (Learned(zeros, lambda obs: zeros(obs) / 0), "not-finite", "a value is NaN"),
    ],
)
def test_a_wrong_result_is_a_finding(learned, name, words):
    (finding,) = checked(lambda task: learned).findings
    assert finding.name == name and words in finding.observed and finding.file is None


@pytest.mark.parametrize("train", [spins, *[sleeps] * hasattr(signal, "SIGURG")])
def test_a_hang_is_ended(train):
    (finding,) = checked(train, patience=0.2).findings
    assert (finding.name, finding.title) == ("hang", "The program hangs.")
    assert 0 < finding.line - train.__code__.co_firstlineno < 3


def test_a_hang_is_ended_in_any_thread():
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(check, spins, "discrete", patience=0.2).result(timeout=60)
    assert report.findings[0].name == "hang"


def test_ctrl_c_ends_the_check_and_not_just_one_run():
    def train(task):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        checked(train)


def test_the_seed_decides_all_that_a_program_meets():
    def met(seed):
        log = []

        def train(task):
            env = gym.make(task.env)
            states = [env.reset()[0].argmax() for _ in range(20)]
            log.append((task, states, env.action_space.sample(), torch.rand(1).item()))

        check(train, "discrete", seed=seed)
        return log

    assert met(1) == met(1) != met(2)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"train": "train.py"}, TypeError, "train must be a function"),
        ({"actions": "box"}, ValueError, "'discrete' or 'continuous'"),
        ({"seed": -1}, ValueError, "seed must be"),
        ({"steps": 0}, ValueError, "steps must be"),
        ({"patience": 0}, ValueError, "patience must be"),
    ],
)
def test_bad_arguments_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        check(**{"train": spins, "actions": "discrete"} | options)


def test_importing_registers_nothing():
    code = (
        "import gymnasium; before = set(gymnasium.registry); import rl_mind.check; "
        "assert set(gymnasium.registry) == before"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
