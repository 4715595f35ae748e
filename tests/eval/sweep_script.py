"""A user's script, with everything defined in `__main__`: sweep_script.py FOLDER BACKEND N_JOBS.

A run hangs or crashes if FOLDER's parent holds a file named hang-SEED or crash-SEED.
"""

import os
import signal
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import torch

import rl_mind.envs  # noqa: F401
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from rl_mind.experiment import derive_seed, sweep


@dataclass(frozen=True)
class Config:
    env: str
    backend: str = "auto"


class Policy(Actor):
    def __init__(self, size):
        super().__init__()
        self.layer = torch.nn.Linear(size, 1)

    def forward(self, obs):
        return Action(self.layer(obs).tanh())


def main(folder, backend, n_jobs):
    def train(config, seed):
        if (folder.parent / f"crash-{seed}").exists() and config.env == "Short-v0":
            os.kill(os.getpid(), signal.SIGKILL)
        if (folder.parent / f"hang-{seed}").exists():
            gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "")
            (folder.parent / f"hanging-{os.getpid()}").write_text(gpus)
            time.sleep(120)
        env = VecEnv(config.env, 2, seed=derive_seed(seed, "eval"), backend=config.backend)
        evaluator = Evaluator(env, every=10)
        for step in (10, 20):
            result = evaluator.run_if_needed(step, Policy(env.observation_dim))
            result.metrics["threads"] = torch.get_num_threads()
        env.close()
        return evaluator

    if "Short-v0" not in gymnasium.registry:
        entry_point = gymnasium.spec("Pendulum-v1").entry_point
        gymnasium.register("Short-v0", entry_point, max_episode_steps=5)
    configs = {"own": Config("Short-v0", "async"), "extra": Config("CartPoleContinuous-v1")}
    return sweep(train, configs, range(3), folder, n_jobs=n_jobs, backend=backend)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
