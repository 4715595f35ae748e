"""Grids of configs, and their names."""

import enum
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from rl_mind.evaluation import EvalResult
from rl_mind.experiment import grid, load_results, sweep


@dataclass(frozen=True)
class Config:
    lr: float = 0.5
    gamma: float = 0.99


def test_every_combination_is_named_in_order():
    assert list(grid(Config(), lr=[0.001, 0.01], gamma=[0.9, 1.0]).items()) == [
        ("lr=0.001, gamma=0.9", Config(0.001, 0.9)),
        ("lr=0.001, gamma=1.0", Config(0.001, 1.0)),
        ("lr=0.01, gamma=0.9", Config(0.01, 0.9)),
        ("lr=0.01, gamma=1.0", Config(0.01, 1.0)),
    ]


def test_a_dict_is_copied_and_takes_ranges_and_arrays():
    base = {"base": 5, "lr": 1, "kept": True}
    configs = grid(base, base=range(1), lr=np.logspace(-3, -3, 1))
    assert configs == {"base=0, lr=0.001": {"base": 0, "lr": pytest.approx(0.001), "kept": True}}
    assert base == {"base": 5, "lr": 1, "kept": True}


def test_names_hold_no_address_or_hash_order_and_work_in_a_sweep(tmp_path):
    values = {
        "0.3": 0.1 + 0.2,
        "0.1": np.float32(0.1),
        "None": None,
        "ALE/Pong-v5": "ALE/Pong-v5",
        "(64, 32)": (64, 32),
        "(a, b, c, d)": set("dcba"),
        "(a=1, b=2)": {"b": 2, "a": 1},
        "ON": enum.Enum("Mode", "ON").ON,
        "maps/a": Path("maps/a"),
        "ReLU": torch.nn.ReLU,
        "Generator": np.random.default_rng(0),
        "Adam(eps=1e-05)": partial(torch.optim.Adam, eps=1e-5),
        "Config(lr=0.5, gamma=0.99)": Config(),
    }
    configs = grid({"x": 0}, x=list(values.values()))
    assert list(configs) == [f"x={label}" for label in values]
    sweep(lambda *_: [EvalResult(1, torch.ones(1), True)], configs, [0], tmp_path, n_jobs=1)
    assert set(load_results(tmp_path)) == set(configs)


def test_dtypes_and_devices_are_named_by_value():
    configs = grid({"a": 0, "b": 0}, a=[torch.float32, torch.float64], b=[torch.device("cpu")])
    assert list(configs) == ["a=torch.float32, b=cpu", "a=torch.float64, b=cpu"]


@pytest.mark.parametrize(
    ("base", "lists", "match"),
    [
        (Config, {"lr": [1]}, "dataclass instance"),
        (Config(), {}, "a field to vary"),
        (Config(), {"rate": [1]}, r"no field 'rate'.*\['lr', 'gamma'\]"),
        ({"lr": 1}, {"rate": [1]}, "no field 'rate'"),
        (Config(), {"lr": 0.1}, "lr must be a list"),
        (Config(), {"lr": "high"}, "lr must be a list"),
        (Config(), {"lr": (64, 32)}, "square brackets"),
        (Config(), {"lr": {1, 2}}, "lr must be a list"),
        (Config(), {"lr": []}, "lr is empty"),
        (Config(), {"lr": [1, "1"]}, "named 'lr=1'"),
        (Config(), {"lr": ["a", "A"]}, "named 'lr=a'"),
        (Config(), {"lr": ["/" * 90]}, "too long"),
    ],
)
def test_bad_input_is_named(base, lists, match):
    with pytest.raises((TypeError, ValueError), match=match):
        grid(base, **lists)
