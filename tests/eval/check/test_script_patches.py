"""The stand-ins and old `gym`. They patch for good, so the programs run in child processes."""

import json
import subprocess
import sys

import pytest

from rl_mind.check._script._old_gym._api import read_api

STEP4, STEP5 = "s, r, d, i = env.step(a)\n", "s, r, te, tr, i = env.step(a)\n"
BARE, PAIR = "s = env.reset()\n", "s, _ = env.reset()\n"
OLD, NEW = (False, False), (True, True)


@pytest.mark.parametrize(
    ("source", "api"),
    [
        (BARE + STEP4 + "x = s[0]", OLD),
        (PAIR + STEP5, NEW),
        (BARE + STEP5, (True, False)),
        (PAIR + STEP4, (False, True)),
        ("x, speed = env.reset()\n" + STEP4, OLD),
        ("env.reset()\n" + STEP5, NEW),
        (BARE + "s = s[0]\n" + STEP5, NEW),
        (BARE + "s, r, d = env.step(a)[:3]", OLD),
        ("s = env.reset()[0]\ns, r, d = env.step(a)[:3]", NEW),
        (BARE + "s, r, d, *_ = env.step(a)", OLD),
        (PAIR + "s, r, d, *_ = env.step(a)", NEW),
        (BARE + "s, r, te, tr, *_ = env.step(a)", (True, False)),
        (BARE + STEP4 + "a, b, c, d, e = model.step(s)", OLD),
        ("s, info = env.reset(return_info=True)\n" + BARE + STEP4, OLD),
        (f"def step(a):\n {STEP5}def reset():\n {PAIR}{BARE}{STEP4}", NEW),
        (
            BARE + "if isinstance(s, tuple): pass\nout = env.step(a)\n"
            "if len(out) == 5: s, r, te, tr, i = out\nelse: s, r, d, i = out",
            NEW,
        ),
        (BARE + "s, r, d = env.step(a)[:3]\nx = s[0], tuple(s)", OLD),
        (BARE + "s = s[0]\ns, r, d = env.step(a)[:3]", NEW),
        ("def (", OLD),
    ],
)
def test_the_api_is_read_from_how_results_are_used(tmp_path, source, api):
    (tmp_path / "a.py").write_text(source)
    assert read_api([tmp_path / "a.py"]) == api


def test_the_api_is_read_from_notebooks(tmp_path):
    cell = {"cell_type": "code", "source": "!pip install gym\n" + PAIR + STEP5}
    (tmp_path / "a.ipynb").write_text(json.dumps({"cells": [cell]}))
    assert read_api([tmp_path / "a.ipynb"]) == NEW


RUNNER = """
import pathlib, runpy, sys
from rl_mind.check._script import _old_gym, _stand_ins
_stand_ins.install()
_old_gym.install([pathlib.Path("program.py")])
def refuse(event, args):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(refuse)
runpy.run_path("program.py", run_name="__main__")
"""


def run(folder, program):
    (folder / "program.py").write_text(program)
    command = [sys.executable, "-c", RUNNER]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


OLD_PROGRAM = """
import copy, gym, gymnasium, numpy as np
from gym.envs.registration import register
from gym.spaces import Box
from gym.utils import seeding
from gym.wrappers import Monitor
from gym.wrappers.monitoring.video_recorder import VideoRecorder
from gym.wrappers.time_limit import TimeLimit

def episode(env, action=np.zeros(1), most=300):
    first = env.reset()
    for length in range(1, most + 1):
        obs, reward, done, info = env.step(action)
        if done:
            break
    return length, obs, reward, info

gym.logger.set_level(gym.logger.ERROR)
assert gym.__version__ == "0.21.0"
env = gym.make("Pendulum-v0")
assert isinstance(env, gym.Env) and isinstance(env.action_space, Box)
assert env._max_episode_steps == env.spec.max_episode_steps == 200
assert episode(env)[::3] == (200, {"TimeLimit.truncated": True})
assert episode(env.unwrapped)[::3] == episode(env.env)[::3] == (300, {})
assert "TimeLimit.truncated" not in episode(gym.make("CartPole-v0"), 0)[3]
env._max_episode_steps = None
assert episode(env)[0] == 300
env._max_episode_steps = 5
assert episode(env)[0] == episode(copy.deepcopy(env))[0] == 5
env.unwrapped.g = 3.0
assert env.g == env.env.g == 3.0
assert env.seed(1) == [1]
assert (env.reset() == gymnasium.make("Pendulum-v0").reset(seed=1)[0]).all()
assert gym.spec("Hopper-v2") is gym.spec("Hopper-v5")
assert gym.make("FrozenLake-v0").reset() == 0 and env.reward_range[0] == -np.inf

class Doubled(gym.ObservationWrapper):
    def observation(self, obs): return np.tile(obs, 2)
class Paid(gym.RewardWrapper):
    def reward(self, reward): return 1.0
class Pushed(gym.ActionWrapper):
    def action(self, action): return action + 1
class Plain(gym.core.Wrapper):
    def reset(self): return self.env.reset()

w = gym.wrappers
env = w.ClipAction(w.NormalizeObservation(Plain(Monitor(Pushed(env), "videos", force=True))))
env = w.TransformObservation(w.RecordEpisodeStatistics(Paid(env), deque_size=3), np.sign)
env = Doubled(w.RecordVideo(env, "videos"))
length, obs, reward, info = episode(env)
assert (length, info["episode"]["r"], info["TimeLimit.truncated"]) == (5, 5, True)
assert abs(obs).tolist() == [1] * 6 and list(env.return_queue) == [5]
assert (env.last_u, env.action_space.high, env._max_episode_steps) == (1, 2, 5)
assert env.spec.id == "Pendulum-v1" and episode(TimeLimit(env, 2))[0] == 2

class Own(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(9)
    def reset(self):
        self.t = 0
        return 0
    def step(self, action):
        self.t += 1
        return self.t, 1, False, {}

register("Own-v0", entry_point=Own, max_episode_steps=2)
assert episode(gym.make("Own-v0"))[:2] == episode(TimeLimit(Own(), 2))[:2] == (2, 2)
envs = w.RecordEpisodeStatistics(gym.vector.make("Own-v0", 3))
assert envs.reset().tolist() == [0] * 3
envs.step([0] * 3)
obs, rewards, dones, infos = envs.step([0] * 3)
assert obs.tolist() == [0] * 3 and dones.all()
assert (infos[1]["terminal_observation"], infos[1]["episode"]["l"]) == (2, 2)

modern = gymnasium.make("Pendulum-v0")
assert len(modern.reset()) == 2 and len(modern.step([0.0])) == 5
assert not hasattr(modern, "seed") and not hasattr(gymnasium.wrappers, "Monitor")

# The checker takes over each new `gymnasium.Env` like this.
def taken_over(cls, *args):
    env = object.__new__(cls)
    env.step = lambda action: (7, 0, True, False, {})
    return env

gymnasium.Env.__new__ = staticmethod(taken_over)
assert episode(Own())[:2] == (1, 7)
"""

NEW_PROGRAM = """
import gym

def make(limit):
    env = gym.make("CartPole-v1", max_episode_steps=limit)
    return lambda: gym.wrappers.RecordEpisodeStatistics(env)

envs = gym.vector.AsyncVectorEnv([make(1), make(9)])
first, infos = envs.reset(seed=0)
assert (first[1] == make(1)().reset(seed=1)[0]).all()
obs, rewards, terminated, truncated, infos = envs.step(envs.action_space.sample())
assert truncated.tolist() == infos["_final_info"].tolist() == [True, False]
assert infos["final_info"][0]["episode"]["l"] == 1 and infos["final_info"][1] is None
assert abs(infos["final_observation"][0][1]) > 0.1 > abs(obs[0, 1])
assert not terminated.any() and envs.envs[0].gravity == 9.8
"""

QUIET_PROGRAM = """
import argparse, os, time, gymnasium, imageio.v2, seaborn, tensorboardX, wandb
import matplotlib, matplotlib.pyplot as plt
from google.colab import drive
from IPython import display as shown
from IPython.display import *
from moviepy.editor import ImageSequenceClip
from pyvirtualdisplay import Display
from tqdm.notebook import tqdm, trange

with wandb.init(project="p", config=argparse.Namespace(lr=0.1)) as run:
    wandb.config.update({"n": 2}, allow_val_change=True)
    wandb.config.gamma = 0.9
    wandb.log({"video": wandb.Video("a.mp4")})
assert dict(run.config) == {"lr": 0.1, "n": 2, "gamma": 0.9} and wandb.config.lr == 0.1
assert os.path.isdir(wandb.run.dir) and not run.resumed

fig, (a, b) = plt.subplots(1, 2)
line, = a.plot([1])
fig, axes = plt.subplots(2, 2)
for ax in axes.flat:
    ax.grid()
axes[0, 1].text(0, plt.ylim()[1] * 0.9, "a")
plt.rcParams["font.size"] = 3
plt.savefig("a.png")
assert "inline" not in matplotlib.get_backend()
try:
    with plt.style.context("dark"):
        import not_installed
except ModuleNotFoundError as error:
    missing = error.name
assert missing == "not_installed"

assert list(tqdm("ab")) == ["a", "b"] and list(trange(1, 3, desc="d")) == [1, 2]
assert len(trange(4)) == 4 and len(axes) == 0 and axes
time.sleep(1000)
display(input("Go?"), get_ipython().system("touch ran"), shown.HTML(), clear_output())
display(Display().start())
env = gymnasium.wrappers.RecordVideo(gymnasium.make("CartPole-v1"), "videos")
assert len(gymnasium.wrappers.HumanRendering(env).reset()) == 2

import torch
from torch.utils.tensorboard import SummaryWriter

class Writer(SummaryWriter):
    def log(self, value):
        super().add_scalar("loss", value)
        self.add_pr_curve("a")

weight = torch.nn.Parameter(torch.ones(()))
weight.backward()
torch.optim.SGD([weight], lr=1).step()
Writer("runs/a").log(weight)
assert weight == 0 and os.listdir("runs/a") == []
assert sorted(os.listdir()) == ["program.py", "runs", "videos"]
"""


def test_old_gym_speaks_the_old_api(tmp_path):
    run(tmp_path, OLD_PROGRAM)


def test_old_gym_speaks_the_api_of_0_26_and_the_stand_ins_do_nothing(tmp_path):
    run(tmp_path, NEW_PROGRAM + QUIET_PROGRAM)
