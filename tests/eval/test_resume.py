"""N steps, a save, a new process, a load and N more steps equal 2N steps, bit for bit."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

from rl_mind import checkpoint
from rl_mind.actors import RandomActor
from rl_mind.collectors import TransitionCollector
from rl_mind.data import ReplayBuffer
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.core.fingerprint import fingerprint
from tests.eval.resume_scenarios import SCENARIOS, Scenario, off_policy, outcome

ROOT = Path(__file__).parents[2]


def test_every_scenario_resumes_exactly_in_a_new_process(tmp_path):
    # One test, so that however the suite is split, one process serves all the scenarios.
    unbroken = {}
    for name, scenario in SCENARIOS.items():
        run = scenario.advance(scenario.build(seed=0))
        assert run["evaluator"].history, name
        checkpoint.save(tmp_path / f"{name}.ckpt", **run)
        unbroken[name] = outcome(scenario.advance(run))

    code = f"from tests.eval.resume_scenarios import resume_all; resume_all({str(tmp_path)!r})"
    command = [sys.executable, "-c", code]
    resumed = json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])
    assert {name: error for name, error in resumed.items() if isinstance(error, str)} == {}
    differing = {
        name: parts
        for name, expected in unbroken.items()
        if (parts := [part for part in expected if resumed[name][part] != expected[part]])
    }
    assert differing == {}


@pytest.mark.parametrize("name", ["off-policy batched", "LunarLander", "recurrent sequences"])
def test_saving_and_a_refused_load_leave_a_run_on_its_course(tmp_path, name):
    class Refuses:
        env = None  # So that its turn comes after the environments'.

        def state_dict(self):
            return {}

        def load_state_dict(self, state):
            raise ValueError("no")

    scenario = SCENARIOS[name]
    expected = outcome(scenario.advance(scenario.build(seed=0), 8))
    run = scenario.advance(scenario.build(seed=0), 2)
    checkpoint.save(tmp_path / "run.ckpt", **run, last=Refuses())
    scenario.advance(run, 3)
    with pytest.raises(checkpoint.CheckpointError, match="Nothing was changed"):
        checkpoint.load(tmp_path / "run.ckpt", **run, last=Refuses())
    assert outcome(scenario.advance(run, 3)) == expected


@pytest.mark.parametrize("left_out", ["buffer", "optimizer", "collector", "evaluator"])
def test_the_comparison_notices_a_missing_object(tmp_path, left_out):
    scenario = SCENARIOS["off-policy batched"]
    run = scenario.advance(scenario.build(seed=0))
    checkpoint.save(tmp_path / "run.ckpt", **run)
    expected = outcome(scenario.advance(run))
    run = scenario.build(seed=1)
    checkpoint.load(tmp_path / "run.ckpt", **{k: v for k, v in run.items() if k != left_out})
    assert outcome(scenario.advance(run)) != expected


def with_outside_noise(env):
    noise = np.random.default_rng()
    return gymnasium.wrappers.TransformObservation(env, lambda obs: obs + noise.normal(), None)


@pytest.mark.parametrize(
    "wrapper",
    [
        with_outside_noise,
        gymnasium.wrappers.NormalizeObservation,
        gymnasium.wrappers.NormalizeReward,
    ],
)
def test_an_environment_that_cannot_be_restored_says_so(tmp_path, wrapper):
    # Short episodes: within its first two, even a normalising wrapper is replayed exactly.
    scenario = Scenario(off_policy, "Pendulum-v1", {"wrappers": [wrapper], "max_episode_steps": 7})
    saved = scenario.advance(scenario.build(seed=0))
    checkpoint.save(tmp_path / "run.ckpt", **saved)
    run = scenario.advance(scenario.build(seed=1))  # Cannot be restored either.
    before = fingerprint(run, generators=True)
    with pytest.raises(checkpoint.CheckpointError, match=r"cannot be restored.*\nNothing was"):
        checkpoint.load(tmp_path / "run.ckpt", **run)
    assert fingerprint(run, generators=True) == before
    checkpoint.load(tmp_path / "run.ckpt", actor=run["actor"], buffer=run["buffer"])
    assert fingerprint(run["buffer"]) == fingerprint(saved["buffer"])


@pytest.mark.parametrize("evaluate_last", [False, True])
def test_a_collector_an_evaluator_and_their_shared_environment(tmp_path, evaluate_last):
    def build(seed):
        env = VecEnv("CartPole-v1", 2, seed=seed)
        collector = TransitionCollector(env, RandomActor(env.action_space))
        return {"collector": collector, "evaluator": Evaluator(env, 1), "env": env}

    run, resumed = build(0), build(5)
    run["collector"].collect(3)
    if evaluate_last:
        run["evaluator"].run_if_needed(6, run["collector"].actor)
    checkpoint.save(tmp_path / "run.ckpt", **run)
    expected = run["collector"].collect(4)
    checkpoint.load(tmp_path / "run.ckpt", **resumed)
    assert fingerprint(resumed["collector"].collect(4)) == fingerprint(expected)


def test_a_file_holds_only_a_buffers_filled_rows(tmp_path):
    env = VecEnv("CartPole-v1", 1, seed=0)
    buffer = ReplayBuffer(1_000_000)
    buffer.add(TransitionCollector(env, RandomActor(env.action_space)).collect(10))
    checkpoint.save(tmp_path / "run.ckpt", buffer=buffer)
    assert (tmp_path / "run.ckpt").stat().st_size < 30_000


def test_the_best_actor_comes_back_with_its_own_weights(tmp_path):
    scenario = SCENARIOS["off-policy batched"]
    saved = scenario.advance(scenario.build(seed=0))
    scenario.iteration(saved)
    checkpoint.save(tmp_path / "run.ckpt", **saved)
    run = scenario.build(seed=1)
    checkpoint.load(tmp_path / "run.ckpt", evaluator=run["evaluator"], actor=run["actor"])
    best = run["evaluator"].best_actor
    assert fingerprint(best) == fingerprint(saved["evaluator"].best_actor)
    assert not torch.equal(best.body.weight, run["actor"].body.weight)
