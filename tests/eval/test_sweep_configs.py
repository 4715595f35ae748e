"""Sweeps compare configs by all that they hold, in the same way in every process."""

import collections
import datetime
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from dataclasses import InitVar, dataclass, replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn
from torch.nn.utils.parametrizations import weight_norm

from rl_mind.envs import GridMap
from rl_mind.experiment import load_results
from rl_mind.sweeps._configs import describe
from tests.eval.test_sweep import Trainer, files, run

SUMMARIES = Path(__file__).parent / "fixtures" / "sweep-v1-summaries"
MAZES = "S..G\n....\n.##.", "S#.G\n.#..\n...."


class Bare:
    def __init__(self, value):
        self.value = value

    def method(self):
        return self.value


class Summary(Bare):
    def __repr__(self):
        return "Summary()"

    @functools.cached_property
    def cached(self):
        return 1


class Slots:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class Tagged(list):
    def __init__(self, tag):
        self.tag = tag


@dataclass
class Derived:
    scale: InitVar[int]

    def __post_init__(self, scale):
        self.width = 2 * scale


def network(seed, make=lambda: nn.Linear(2, 2)):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return make()


def layers(*names):
    return nn.Sequential(collections.OrderedDict((n, getattr(nn, n)()) for n in names))


def with_default(i):
    def schedule(step, rate=i):
        return rate * step

    return schedule


def local_class(i):
    class Net:
        width = i

    return Net


def ring(i):
    node = Summary([i])
    node.value.append(node)
    return node


# Each makes one value from 0 and another from 1.
VALUES = {
    "maze": lambda i: GridMap.from_text(MAZES[i]),
    "rules": lambda i: GridMap.from_text(MAZES[i]).rules(),
    "weights": network,
    "recurrent weights": lambda i: network(i, lambda: nn.LSTM(2, 2)),
    "hooked weights": lambda i: network(i, lambda: nn.utils.spectral_norm(nn.Linear(2, 2))),
    "parametrized weights": lambda i: network(i, lambda: weight_norm(nn.Linear(2, 2))),
    "scripted weights": lambda i: torch.jit.script(nn.Sequential(network(i), nn.ReLU())),
    "scripted constant": lambda i: torch.jit.script(nn.ELU(1.0 + i)),
    "state dict": lambda i: network(i).state_dict(),
    "lazy module": lambda i: nn.LazyLinear(1 + i),
    "module mode": lambda i: nn.Dropout().train(bool(i)),
    "layer order": lambda i: layers(*["ReLU", "Tanh"][:: 1 - 2 * i]),
    "large array inside": lambda i: Summary(np.eye(1, 5000, 2000 + i)),
    "large tensor inside": lambda i: Summary(torch.eye(200).bfloat16()[:, 100 + i]),
    "sparse tensor inside": lambda i: Summary((torch.eye(2) + i).to_sparse()),
    "array dtype": lambda i: np.zeros(2, ["float32", "float64"][i]),
    "tensor dtype": lambda i: torch.zeros((), dtype=[torch.float32, torch.int32][i]),
    "empty shape": lambda i: np.zeros((0, i)),
    "array of objects": lambda i: np.array([Summary(i)]),
    "masked array": lambda i: np.ma.array([1, 2], mask=[0, i]),
    "long double": lambda i: np.longdouble(i),
    "box": lambda i: spaces.Box(0, 2 + np.eye(1, 5000, 2000 + i, dtype="float32")[0]),
    "seeded space": lambda i: spaces.Discrete(9, seed=i),
    "text space": lambda i: spaces.Dict(a=spaces.Text(3, min_length=i)),
    "spec": lambda i: replace(gymnasium.spec("FrozenLake-v1"), kwargs={"desc": Summary(i)}),
    "generator": np.random.default_rng,
    "torch generator": lambda i: torch.Generator().manual_seed(i),
    "distribution": lambda i: torch.distributions.Normal(torch.full((3,), float(i)), 1.0),
    "default repr": Bare,
    "custom repr": Summary,
    "slots": Slots,
    "subclass": lambda i: [Bare, Summary][i](0),
    "list subclass": Tagged,
    "named tuple": lambda i: collections.namedtuple("Point", "xy"[i])(1),
    "ordered dict": lambda i: collections.OrderedDict.fromkeys("ab"[:: 1 - 2 * i]),
    "default dict": lambda i: collections.defaultdict([int, list][i]),
    "chain map": lambda i: collections.ChainMap({"a": Summary(i)}),
    "not a field": Derived,
    "set inside": lambda i: Summary({"a", "b", "c", frozenset("xyz"), i}),
    "set or list": lambda i: [set, list][i]("a"),
    "key type": lambda i: {[1, "1"][i]: 0},
    "both keys": lambda i: {1: i, "1": 0},
    "infinity or text": lambda i: [float, str][i]("inf"),
    "partial": lambda i: functools.partial(max, Summary(i)),
    "method": lambda i: Summary(i).method,
    "builtin method": lambda i: {"a": i}.get,
    "function inside": lambda i: Summary([torch.relu, np.tanh, lambda x: x + i]),
    "code inside": lambda i: Summary([lambda x: x + 1, lambda x: x - 1][i]),
    "default argument": with_default,
    "local class": local_class,
    "made class": lambda i: type("Made", (), {"width": i}),
    "cycle": ring,
    "standard types": lambda i: [re.compile("a"), datetime.datetime(2020, 1, 1 + i), slice(2)],
}


@pytest.mark.parametrize("make", VALUES.values(), ids=VALUES)
def test_an_equal_value_counts_as_done_and_another_is_refused(tmp_path, make):
    train = Trainer()
    run(train, {"a": {"x": make(0)}}, [0], tmp_path)
    (stored,) = run(train, {"a": {"x": make(0)}}, [0], tmp_path)["a"]
    assert " at 0x" not in json.dumps(stored.config, allow_nan=False)
    with pytest.raises(ValueError, match=r"'a' has changed since .* \(x"):
        run(train, {"a": {"x": make(1)}}, [0], tmp_path)
    assert len(train.calls) == 1


def descriptions():
    return json.dumps({name: describe(make(0), name) for name, make in VALUES.items()})


def test_descriptions_do_not_depend_on_the_process_or_its_hash_seed():
    code = "from tests.eval.test_sweep_configs import descriptions; print(descriptions())"
    env, root = os.environ | {"PYTHONHASHSEED": "1"}, Path(__file__).parents[2]
    theirs = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=root)
    contents = [{k: v[2] for k, v in json.loads(text).items()} for text in (theirs, descriptions())]
    assert contents[0] == contents[1]


def test_using_a_config_or_writing_it_another_way_is_no_change(tmp_path):
    space, summary, net = spaces.Dict(a=spaces.Box(0, 1, (2,))), Summary(0), network(0)
    objects = {"space": space, "summary": summary, "net": net}
    train, grid = Trainer(), np.arange(4).reshape(2, 2)
    run(train, {"a": objects | {"lr": 1, "sizes": (2, 3), "grid": grid}}, [0], tmp_path)
    assert space.sample() in space and summary.cached
    net(torch.ones(2)).sum().backward()
    plain = {"grid": np.asfortranarray(grid), "sizes": [np.int64(2), 3], "lr": 1.0}
    run(train, {"a": plain | objects}, [0], tmp_path)
    assert len(train.calls) == 1


def test_what_has_no_content_is_refused_by_its_place(tmp_path):
    endless = []
    endless.append(endless)
    for value in (Summary(threading.Lock()), Summary(object()), iter(x for x in "a"), endless):
        with pytest.raises(TypeError, match=r"configs\['a'\].* is .*unnoticed"):
            run(Trainer(), {"a": {"x": value}}, [0], tmp_path)
    assert not files(tmp_path)


@pytest.mark.filterwarnings("error")
def test_runs_stored_with_a_summary_count_as_done_with_a_warning(tmp_path):
    shutil.copytree(SUMMARIES, tmp_path, dirs_exist_ok=True)
    train, maze = Trainer(), {"maze": GridMap.from_text(MAZES[0]), "lr": 0.5}
    objects = {"act": nn.ELU(2.0), "mask": np.arange(3), "space": spaces.Discrete(3)}
    plain = {"dtype": torch.float32, "act": nn.ReLU, "tags": {"x", "y"}, "by": {1: (2, 3)}}
    run(train, {"plain": plain}, [0], tmp_path)
    with pytest.warns(UserWarning, match=r"\[0\] of 'objects'.*summary of act, mask, space"):
        run(train, {"objects": objects}, [0], tmp_path)
    with pytest.raises(ValueError, match=r"lr: 0.5 -> 1"):
        run(train, {"maze": maze | {"lr": 1}}, [0], tmp_path)
    assert not train.calls

    with pytest.warns(UserWarning, match="summary of maze, so a change there cannot be seen"):
        run(train, {"maze": maze}, [0, 1], tmp_path)
    assert [r.seed for r in load_results(tmp_path)["maze"]] == [0, 1]
    other = maze | {"maze": GridMap.from_text(MAZES[1])}
    with pytest.raises(ValueError, match=r"seed-1.json.*maze: other content"):
        run(train, {"maze": other}, [0], tmp_path)
    run(train, {"other": other}, [2], tmp_path)
    shutil.copy(tmp_path / "other/seed-2.json", tmp_path / "maze")
    with pytest.raises(ValueError, match="must not mix"):
        load_results(tmp_path)
