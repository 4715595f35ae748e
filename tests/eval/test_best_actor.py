"""`best_actor` is the actor that earned `best_reward`, in memory and after a checkpoint."""

import collections
import enum
import functools
import types

import numpy as np
import pytest
import torch

from rl_mind import checkpoint
from rl_mind.core import Action, Actor
from rl_mind.env import VecEnv
from rl_mind.evaluation import Evaluator
from tests.collect.toys import Dice

Side = enum.IntEnum("Side", ["LEFT", "RIGHT"], start=0)
Pair = collections.namedtuple("Pair", "choice other")


def linear(choice):
    layer = torch.nn.Linear(1, 1)
    torch.nn.init.constant_(layer.bias, choice)
    return layer


# How an actor might keep its choice of action, and how it reads it back.
KEEPING = {
    "dict": (lambda x: {(0, "a"): [x]}, lambda kept: kept[0, "a"][0]),
    "defaultdict": (
        lambda x: collections.defaultdict(lambda: np.zeros(1), {b"s": np.ones(1)} if x else {}),
        lambda kept: kept[b"s"][0] + kept[b"unseen"][0],
    ),
    "tensors": (lambda x: [torch.tensor(x)], lambda kept: kept[0]),
    "NumPy scalar": (np.int64, int),
    "text": (str, int),
    "set": (lambda x: {x}, min),
    "deque": (lambda x: collections.deque([x], 1), lambda kept: kept[0] * kept.maxlen),
    "named tuple": (lambda x: Pair(x, None), lambda kept: kept.choice),
    "enum": (Side, int),
    "object": (lambda x: types.SimpleNamespace(q={"a": x}), lambda kept: kept.q["a"]),
    "struct": (lambda x: Action(torch.tensor([x])), lambda kept: kept.value[0]),
    "unregistered module": (lambda x: [linear(x)], lambda kept: kept[0].bias[0]),
}


class Keeper(Actor):
    def __init__(self, kept, read):
        super().__init__()
        self.kept, self.read = kept, read

    def forward(self, obs):
        return Action(torch.full((len(obs),), int(self.read(self.kept))))


def evaluator():
    return Evaluator(VecEnv(Dice, 4, 0), every=1, fixed_starts=True)


def saved_after_getting_worse(keep, read, path):
    actor, before = Keeper(keep(1), read), evaluator()
    before.run_if_needed(1, actor)
    actor.kept = keep(0)
    assert not before.run_if_needed(2, actor).is_best
    checkpoint.save(path, actor=actor, evaluator=before)
    return {"actor": Keeper(keep(0), read), "evaluator": evaluator()}


@pytest.mark.filterwarnings("ignore:actor.kept")
@pytest.mark.parametrize("how", KEEPING)
def test_plain_attributes_come_back_with_the_best_actor(how, tmp_path):
    run = saved_after_getting_worse(*KEEPING[how], tmp_path / "run")
    checkpoint.load(tmp_path / "run", **run)
    after = run["evaluator"]
    assert after.run(after.best_actor).mean() == after.best_reward > after.run(run["actor"]).mean()


def test_what_cannot_be_saved_is_named(tmp_path):
    run = saved_after_getting_worse(lambda x: bytearray([x]), min, tmp_path / "run")
    with pytest.warns(
        checkpoint.InexactResumeWarning, match="best_actor's kept could not be saved"
    ):
        checkpoint.load(tmp_path / "run", **run)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("also_named", [False, True])
def test_a_live_actors_table_is_restored_in_place(also_named, tmp_path):
    saved, loaded = Keeper({"a": 1}, min), Keeper(table := {}, min)
    checkpoint.save(tmp_path / "run", actor=saved, table=saved.kept)
    checkpoint.load(tmp_path / "run", actor=loaded, **{"table": table} if also_named else {})
    assert loaded.kept is table and table == {"a": 1}


def wrapped(method):
    return functools.wraps(method)(lambda obs: method(obs))


BINDINGS = {
    "compiled method": lambda self: torch.compile(self.choose, backend="eager"),
    "compiled lambda": lambda self: torch.compile(lambda obs: self.choose(obs), backend="eager"),
    "lambda": lambda self: lambda obs: self.choose(obs),
    "default argument": lambda self: lambda obs, choose=self.choose: choose(obs),
    "decorated": lambda self: wrapped(self.choose),
    "no_grad": lambda self: torch.no_grad()(self.choose),
    "partial": lambda self: functools.partial(lambda _, obs: self.choose(obs), None),
    "cached": lambda self: functools.lru_cache(self.choose),
    "layer alone": lambda self: (lambda x: lambda obs: x.bias.long().expand(len(obs)))(self.layer),
}


@pytest.mark.parametrize("how", BINDINGS)
def test_functions_that_close_over_the_actor_are_bound_to_its_copy(how):
    class Closing(Actor):
        def __init__(self):
            super().__init__()
            self.layer = linear(1)
            self.act = BINDINGS[how](self)

        def forward(self, obs):
            return Action(self.choose(obs))

        def choose(self, obs):
            return self.layer.bias.long().expand(len(obs))

    actor, judge = Closing(), evaluator()
    judge.run_if_needed(1, actor)
    torch.nn.init.zeros_(actor.layer.bias)
    assert judge.run(judge.best_actor).mean() == judge.best_reward > judge.run(actor).mean()
