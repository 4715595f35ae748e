"""Every example over Gymnasium's spaces: it trains, plays and exports, or is refused at once."""

import importlib
import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch.utils import _pytree as pytree

from rl_mind import checkpoint
from rl_mind.__main__ import main
from rl_mind._shared_core import is_recurrent
from rl_mind.actors import RandomActor
from rl_mind.data import save_dataset
from rl_mind.datasets import record_episodes
from rl_mind.experiment import load_best, make_env, parse_flags, standard_env
from rl_mind.stacking import check_independence

VECTOR = spaces.Box(-1, 1, (3,))
OBSERVATIONS = {
    "vector": VECTOR,
    "float64": spaces.Box(-np.inf, np.inf, (3,), np.float64),
    "integers": spaces.Box(0, 9, (3,), np.int64),
    "scalar": spaces.Box(-1, 1, ()),
    "matrix": spaces.Box(-1, 1, (2, 3)),
    "frames": spaces.Box(0, 255, (2, 5, 5), np.uint8),
    "discrete": spaces.Discrete(4, start=1),
    "multi-discrete": spaces.MultiDiscrete([2, 3]),
    "multi-binary": spaces.MultiBinary(3),
    "dict": spaces.Dict(a=VECTOR, b=spaces.Dict(c=spaces.Box(0, 1, (2, 2)), d=spaces.Discrete(2))),
    "tuple": spaces.Tuple([VECTOR, spaces.Discrete(2)]),
    "text": spaces.Dict(a=VECTOR, mission=spaces.Text(3)),
    "sequence": spaces.Sequence(VECTOR),
}
ACTIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "vector": spaces.Box(np.float32([-0.1, 0]), np.float32([0.1, 100])),
    "float64": spaces.Box(-0.3, 0.7, (2,), np.float64),
    "scalar": spaces.Box(-2, 2, ()),
    "matrix": spaces.Box(-1, 1, (2, 2)),
    "unbounded": spaces.Box(np.float32([-np.inf, 0]), np.inf),
    "integers": spaces.Box(0, 3, (2,), np.int64),
    "multi-discrete": spaces.MultiDiscrete([[2, 4], [3, 2]], start=[[1, 0], [0, -1]]),
    "multi-binary": spaces.MultiBinary(3),
    "dict": spaces.Dict(a=VECTOR, b=spaces.Discrete(2)),
    "text": spaces.Text(3),
}
ARRAYS = set(OBSERVATIONS) - {"discrete", "text", "sequence"}
BOUNDED = {"vector", "float64", "scalar", "matrix"}
ON_POLICY = "--rollout-steps 4 --hidden 4"
OFF_POLICY = "--warmup 8 --batch-size 4 --capacity 50 --hidden 4"
RECURRENT = "--hidden 4 --features 4 --rollout-steps 4"
# For each example: its flags, and the observations and the actions that it takes.
TABLE = {
    "ppo": (
        ON_POLICY,
        ARRAYS,
        BOUNDED | {"discrete", "unbounded", "multi-discrete", "multi-binary"},
    ),
    "a2c": (ON_POLICY, ARRAYS, {"discrete"}),
    "reinforce": ("--hidden 4", ARRAYS, {"discrete"}),
    "dqn": (f"{OFF_POLICY} --rollout-steps 4 --updates 1 --n-step 2", ARRAYS, {"discrete"}),
    **dict.fromkeys(["ddpg", "td3", "sac", "tqc"], (OFF_POLICY, ARRAYS, BOUNDED)),
    "imitation": (
        "--hidden 4 --demonstrations shown",
        ARRAYS | {"discrete"},
        BOUNDED | {"discrete"},
    ),
    "q_learning": ("", {"discrete"}, {"discrete"}),
    "recurrent_ppo": (RECURRENT, ARRAYS | {"discrete"}, {"discrete"}),
    "drqn": (f"{RECURRENT} --warmup 8 --window 2", ARRAYS | {"discrete"}, {"discrete"}),
}


class Spaces(gym.Env):
    """Three steps, with a reward that depends on the action. It refuses one outside its space."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = OBSERVATIONS[observations], ACTIONS[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.obs = 0, None
        return self.observe(), {}

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(100)))
        new = self.observation_space.sample()
        if self.obs is not None and self.observation_space == OBSERVATIONS["frames"]:
            new[0] = self.obs[1]
        self.obs = new
        return new

    def step(self, action):
        assert self.action_space.contains(np.asarray(action)), action
        self.time += 1
        return self.observe(), float(np.tanh(np.sum(action))), self.time == 3, False, {}


def env_id(observations, actions):
    name = f"Spaces/{observations}-{actions}-v0"
    if name not in gym.registry:
        kwargs = {"observations": observations, "actions": actions}
        gym.register(name, Spaces, kwargs=kwargs, disable_env_checker=True)
    return name


def pairs(name):
    """Every space, each with a partner that the example takes."""
    _, observations, actions = TABLE[name]
    usual = "vector" if "vector" in observations else "discrete", min(actions)
    return sorted({(x, usual[1]) for x in OBSERVATIONS} | {(usual[0], x) for x in ACTIONS})


def flags_for(name, observations, actions):
    brief = "--steps 24 --num-envs 2 --eval-every 24 --eval-episodes 2 --quiet --out run"
    return [*f"{TABLE[name][0]} {brief}".split(), "--env", env_id(observations, actions)]


class Flat(torch.nn.Module):
    """`act`, from a tuple of tensors to a tuple of tensors, as in the manual."""

    def __init__(self, actor, inputs):
        super().__init__()
        self.actor, self.layout = actor, pytree.tree_structure(inputs)

    def forward(self, *tensors):
        inputs = pytree.tree_unflatten(tensors, self.layout)
        return tuple(pytree.tree_leaves(self.actor.act(*inputs)))


@pytest.mark.parametrize(
    ("name", "observations", "actions"), [(name, *x) for name in TABLE for x in pairs(name)]
)
def test_it_works_or_is_refused(name, observations, actions, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)  # It is slow.
    flags = flags_for(name, observations, actions)
    if observations not in TABLE[name][1] or actions not in TABLE[name][2]:
        with pytest.raises(SystemExit, match=r"(?s)^error: .*(Choose another|no tensor form)"):
            main(["train", name, *flags])
        assert not list(tmp_path.iterdir())
        return
    if name == "imitation":
        env = standard_env(flags[-1], 1, [0])
        save_dataset("shown", record_episodes(env, RandomActor(env.action_space), 2))
    main(["train", name, *flags])
    main(["play", "run"])
    trained, played = map(json.loads, capsys.readouterr().out.splitlines())
    assert "untrained" not in trained and played["mean_return"] == trained["mean_return"]

    example, actor = importlib.import_module(f"rl_mind.examples.{name}"), load_best("run")
    obs = getattr(example, "make_env", make_env)(
        parse_flags(example.Config, args=flags), 4, "test"
    ).reset()
    inputs = (obs, actor.initial_state(4)) if is_recurrent(actor) else (obs,)
    tensors, flat = tuple(pytree.tree_leaves(inputs)), Flat(actor, inputs)
    batch = torch.export.Dim("batch")
    shapes = {"tensors": tuple({0: batch} for _ in tensors)}
    exported = torch.export.export(flat, tensors, dynamic_shapes=shapes, strict=False)
    torch.export.save(exported, "policy.pt2")
    fewer = [tensor[:3] for tensor in tensors]
    torch.testing.assert_close(torch.export.load("policy.pt2").module()(*fewer), flat(*fewer))


@pytest.mark.filterwarnings("ignore::rl_mind.stats.FewSeedsWarning")
@pytest.mark.parametrize(
    "case",
    [
        "ppo matrix matrix",
        "ppo frames unbounded",
        "ppo dict multi-discrete",
        "ppo multi-discrete scalar",
        "a2c frames discrete",
        "dqn dict discrete",
        "td3 dict matrix",
        "sac matrix scalar",
    ],
)
def test_stacks_keep_their_seeds_apart_on_them(case, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    name, *chosen = case.split()
    example = importlib.import_module(f"rl_mind.examples.{name}")

    def train(seeds):
        own = ["--out", str(tmp_path / str(seeds)), "--seeds", *map(str, seeds)]
        result = example.train(parse_flags(example.Config, args=[*flags_for(name, *chosen), *own]))
        assert "untrained" not in result.summary
        return result

    check_independence(train)


@pytest.mark.parametrize("name", ["ddpg", "td3"])
def test_each_dimension_of_an_action_has_noise_of_its_own_scale(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = "--steps 600 --warmup 0 --capacity 600 --lr 0 --noise 0.1 --updates 1"
    flags += " --policy-lr 0" * (name == "td3")
    main(["train", name, *flags_for(name, "vector", "vector"), *flags.split()])
    rows = checkpoint.read("run/checkpoint", "buffer")["rows"]["fields"]
    noise = rows["action"]["fields"]["value"] - load_best("run").act(rows["obs"])
    torch.testing.assert_close(noise.std(0), torch.tensor([0.01, 5]), rtol=0.15, atol=0)
