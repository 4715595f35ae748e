"""Scripts and notebooks as they stand. Each check starts a process, so each test asks much."""

import json
from pathlib import Path

import pytest

from rl_mind.__main__ import main
from rl_mind.check import check_file
from workspace import ROOT

README = (ROOT / "README.md").read_text("utf-8")
PLAIN = README.split("```py\n")[1].split("```")[0]

DDPG = """
import argparse, copy, random, time
import gym, numpy as np, torch, wandb
import matplotlib.pyplot as plt
from torch.utils.tensorboard import SummaryWriter
from nets import mlp

parser = argparse.ArgumentParser()
parser.add_argument("--scale", type=float, required=True)
args = parser.parse_args()
with open("settings.txt") as file:
    gamma = float(file.read())
with open("settings.txt", "w") as file:
    file.write("spoilt")
env = gym.make("Pendulum-v0")
env.seed(0)
actor, critic = mlp(3).cuda(), mlp(4).to("cuda")
target = copy.deepcopy(critic)
optimizers = [torch.optim.Adam(x.parameters(), 3e-3) for x in (actor, critic)]
memory = []


def train(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


for episode in range(100):
    obs = env.reset()
    for t in range(200):
        action = (actor(torch.tensor(obs)).tanh() + 0.2 * torch.randn(1)).detach().numpy()
        next_obs, reward, _, _ = env.step(args.scale * action)
        memory.append((obs, action, [reward], next_obs))
        obs = next_obs
        env.render(), time.sleep(1), wandb.log({}), plt.pause(1)
        if len(memory) > 300:
            batch = zip(*random.sample(memory, 64))
            s, a, r, s2 = (torch.tensor(np.array(x), dtype=torch.float32) for x in batch)
            y = r + gamma * target(torch.cat([s2, actor(s2).tanh()], 1)).detach()
            train(optimizers[1], (critic(torch.cat([s, a], 1)) - y).pow(2).mean())
            train(optimizers[0], -critic(torch.cat([s, actor(s).tanh()], 1)).mean())
            for slow, fast in zip(target.parameters(), critic.parameters()):
                slow.data.lerp_(fast.data, 0.01)
    torch.save(actor.state_dict(), "actor.pt")
"""
NETS = """
from torch import nn
def mlp(n):
    return nn.Sequential(nn.Linear(n, 32), nn.ReLU(), nn.Linear(32, 1))
"""

# It normalises in NumPy, and it learns from the steps that only reset.
VECTOR = """
import gymnasium as gym, numpy as np, torch

envs = gym.make_vec("CartPole-v1", 2, vectorization_mode="async")
actor, critic = torch.nn.Linear(4, 2), torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], 0.01)
seen = []

def normalised(obs):
    seen.extend(obs)
    return torch.tensor((obs - np.mean(seen, 0)) / (np.std(seen, 0) + 1e-3))

obs = normalised(envs.reset()[0])
while True:
    policy = torch.distributions.Categorical(logits=actor(obs))
    action = policy.sample()
    next_obs, reward, terminated, _, _ = envs.step(action.numpy())
    next_obs, going = normalised(next_obs), torch.tensor(~terminated)
    y = torch.tensor(reward).float() + 0.9 * going * critic(next_obs)[:, 0].detach()
    error = y - critic(obs)[:, 0]
    optimizer.zero_grad()
    (error**2 - policy.log_prob(action) * error.detach()).mean().backward()
    optimizer.step()
    obs = next_obs
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_finding_in_the_readme_is_real(capsys):
    Path("actor_critic.py").write_text(PLAIN)
    with pytest.raises(SystemExit, match="1"):
        main(["check", "actor_critic.py"])
    assert capsys.readouterr().out.startswith(README.split("```text\n")[1].split("```")[0])


def test_an_old_script_with_all_its_habits_passes_and_leaves_nothing(tmp_path, capsys):
    files = {"main.py": DDPG, "nets.py": NETS, "settings.txt": "0.9"}
    (folder := tmp_path / "my work").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    main(["check", "my work/main.py", "--", "--scale", "2"])
    out = capsys.readouterr().out
    assert out.startswith("Passed") and "The policy learns" in out and "At a time limit" in out
    assert "Terminations, since the program's episodes have none." in out
    assert {x.name: x.read_text() for x in tmp_path.rglob("*.*")} == files

    report = check_file(folder / "main.py", args=["--scale", "1"])
    assert [x.name for x in report.findings] == ["action-not-scaled"]


def test_a_notebooks_finding_has_its_cell_and_its_line():
    setup, loop = PLAIN.replace("optimizer.zero_grad()", "pass").split("\n\nfor")
    cells = [{"cell_type": "markdown", "source": "# Homework"}]
    for text in (f"!pip install gym\n{setup}", f"%%time\nfor{loop}"):
        cells.append({"cell_type": "code", "source": text})
    Path("hw.ipynb").write_text(json.dumps({"cells": cells, "nbformat": 4}))
    (finding,) = check_file("hw.ipynb").findings
    assert (finding.name, finding.where) == ("stale-gradients", "hw.ipynb, cell 3, line 12")
    assert "Code:         optimizer.step()" in str(finding)


def test_states_are_known_through_a_normaliser_and_a_vector_environment():
    Path("a2c.py").write_text(VECTOR)
    assert [x.name for x in check_file("a2c.py").findings] == ["reset-step-stored"]


def test_a_script_on_other_spaces_is_watched_but_does_not_pass():
    source = PLAIN.replace("CartPole", "Blackjack").replace("Linear(4,", "Linear(3,")
    Path("a.py").write_text(source.replace("torch.tensor", "torch.FloatTensor"))
    report = check_file("a.py")
    assert report.verdict == "undecided" and "are not vectors" in report.undecided[0]
    assert "from inside" in report.checked[0]


# Its environment is its own, its target is a new copy each time, and it ends on a plain number.
OWN = """
import copy, json, random
import gymnasium as gym, numpy as np, torch
from saving import save

class Corridor(gym.Env):
    def __init__(self):
        self.reset()
        self.observation_space = gym.spaces.Box(-9, 9, (3,))
        self.action_space = gym.spaces.Discrete(2)

    def reset(self):
        self.x = 0
        return np.zeros(3, np.float32), {}

    def step(self, action):
        self.x += 2 * action - 1
        info = {"won": self.x > 0} if abs(self.x) == 3 else {}
        return np.full(3, self.x, np.float32), -1.0, bool(info), False, info

env, gamma, q = Corridor(), json.load(open("config.json"))["gamma"], torch.nn.Linear(3, 2)
optimizer = torch.optim.Adam(q.parameters(), 0.01)
obs = torch.tensor(env.reset()[0])
for step in range(100_000):
    if step % 300 == 0:
        target = copy.deepcopy(q)
        save()
    action = random.randrange(2) if random.random() < 0.5 else q(obs).argmax().item()
    next_obs, reward, terminated, _, info = env.step(action)
    y = reward if terminated else reward + gamma * target(torch.tensor(next_obs)).max().item()
    optimizer.zero_grad()
    ((y - q(obs)[action]) ** 2).backward()
    optimizer.step()
    won = terminated and info["won"]
    obs = torch.tensor(env.reset()[0] if terminated else next_obs)
"""


def test_a_project_runs_from_its_root_and_keeps_its_saved_model():
    saving = (
        "import pathlib\ndef save(): pathlib.Path(__file__).with_name('q.pt').write_text('new')"
    )
    files = {
        "src/train.py": OWN,
        "saving.py": saving,
        "config.json": '{"gamma": 0.5}',
        "q.pt": "old",
    }
    Path("src").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    report = check_file("src/train.py")
    assert report.passed and "no value after a termination" in report, report
    assert Path("q.pt").read_text() == "old"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (
            ("        obs = next_obs", "        obs = next_obs\n        assert reward == 1"),
            "not in",
        ),
        (("env.step(action.item())", "env.step(0)"), "did not suit"),
    ],
    ids=["an error on the task alone", "the policy is not used"],
)
def test_what_cannot_be_told_is_undecided(edit, words):
    source = PLAIN.replace("1 - done", "1 - terminated").replace(*edit)
    Path("A.PY").write_text(source)
    report = check_file("A.PY", steps=256)
    assert report.verdict == "undecided" and words in report.undecided[0], report
