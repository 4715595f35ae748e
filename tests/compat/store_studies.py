"""Write a release's own runs, dataset and sweep: `python -m tests.compat.store_studies COMMIT`.

`studies-COMMIT.zip` holds what `rl-mind copy` writes, tiny run folders with their `script.py`
(finished, and stopped half-way), a dataset, a sweep whose configs have digests, and pickles.
"""

import contextlib
import copy
import os
import pickle
import runpy
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from rl_mind import RewardNormalizer, Stack, stacked_env, stats
from rl_mind.__main__ import _NAMES, main
from rl_mind.actors import RandomActor
from rl_mind.collectors import RolloutCollector
from rl_mind.envs import GridMap
from rl_mind.evaluation import EvalResult, StackedEvaluator
from rl_mind.examples import td3
from rl_mind.experiment import Between, RunResult, StackConfig, TrainingRun, UsageError, sweep
from tests.compat import store

RUNS = store.RUNS | {
    "imitation": "imitation --rollout-steps 2 --updates 32 --batch-size 8 --hidden 4",
    "ppo-normalized": f"ppo {store.ON_POLICY} --epochs 2 --env MountainCar-v0",
    **{f"{x}-stacked": f"{store.RUNS[x]} --seeds 3" for x in ("ppo", "dqn", "td3", "sac")},
}
EDIT = ("2 * env.action_dim])", "2 * env.action_dim], layer_norm=True)")
"""Makes `sac_ln.py` of `sac.py`."""


def flags_of(run):
    name, *flags = f"{RUNS[run]} {store.BRIEF}".split()
    return name, flags


def configs():
    layer = torch.nn.Linear(2, 1)
    torch.nn.init.ones_(layer.weight), torch.nn.init.zeros_(layer.bias)
    objects = {"layer": layer, "table": np.arange(3.0), "space": spaces.Box(0, 1, (2,))}
    return {"plain": {"lr": 0.5}, "objects": objects | {"map": GridMap.from_text("S.G")}}


def score(config, seed):
    return [EvalResult(10, torch.tensor([float(seed)]), True)]


def store_runs(folder):
    running = TrainingRun.running

    def press_ctrl_c_half_way(run, steps=None):
        steps = run.steps if steps is None else steps
        if steps >= 128:
            signal.raise_signal(signal.SIGINT)
        return running(run, steps)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    for state, hook in (("finished", running), ("stopped", press_ctrl_c_half_way)):
        with patch.object(TrainingRun, "running", hook):
            for run in RUNS:
                name, flags = flags_of(run)
                with contextlib.suppress(SystemExit):
                    main(["train", name, *flags, "--out", str(folder / state / run)])
            flags = [*flags_of("sac")[1], "--out", str(folder / state / "sac_ln")]
            with patch("sys.argv", ["sac_ln.py", *flags]), contextlib.suppress(SystemExit):
                run_script(folder / "copies" / "sac_ln.py")
    for unread in [*folder.rglob("curve.png"), *folder.rglob("events.*")]:
        unread.unlink()


def run_script(path):
    runpy.run_path(str(path), run_name="__main__")


def store_pickles(folder):
    stack, env = Stack(range(3)), stacked_env("CartPole-v1", 2, [0, 10, 20])
    rollout = RolloutCollector(env, RandomActor(env.action_space)).collect(8)
    normalizer = RewardNormalizer(0.9)
    normalizer.update(rollout.reward, rollout.done)
    objects = {
        "network": copy.deepcopy(stack.module(torch.nn.Linear, 4, 1)),
        "env": env,
        "rollout": rollout,
        "normalizer": normalizer,
        "scaled": normalizer(rollout.reward),
        "summary": stats.summary({"a": range(5)}),
    }
    (folder / "objects.pickle").write_bytes(pickle.dumps(objects))


def store_run_objects(folder):
    grid = gym.make("GridWorld-OneHot-v0", render_mode="rgb_array").unwrapped
    grid.reset(seed=0)
    env = stacked_env("CartPole-v1", 2, [10, 20])
    evaluator = StackedEvaluator(Stack([3, 4]), env, 0)
    evaluator.run_if_needed(5, RandomActor(env.action_space))
    objects = {
        "grid": grid,
        "frame": grid.render(),
        "members": evaluator.members,
        "result": RunResult({"steps": 5}, evaluator, Path("run")),
        "configs": [StackConfig(steps=5, seeds=(3, 4)), td3.Config(lr=0.5)],
        "others": [Between(2, 8), UsageError("x")],
    }
    (folder / "run-objects.pickle").write_bytes(pickle.dumps(objects))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "copies").mkdir()
        with contextlib.chdir(root / "copies"):
            for name in _NAMES:
                main(["copy", name])
            Path("sac_ln.py").write_text(Path("sac.py").read_text("utf-8").replace(*EDIT), "utf-8")
        store_runs(root)
        dataset = ["--episodes", "2", "--save", os.fspath(root / "pendulum.data")]
        main(["play", os.fspath(root / "finished" / "sac"), *dataset])
        sweep(score, configs(), range(2), root / "sweep", n_jobs=1)
        store_pickles(root)
        store_run_objects(root)
        shutil.make_archive(str(store.HERE / f"studies-{sys.argv[1]}"), "zip", root)
