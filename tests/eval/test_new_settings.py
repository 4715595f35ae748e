"""Adding a field to the config of a study that is under way."""

from dataclasses import field, make_dataclass

import numpy as np
import pytest
import torch

from rl_mind.evaluation import EvalResult
from rl_mind.experiment import sweep

OMIT = {"omit_default": True}
Old = make_dataclass("Config", [("lr", float, 0.5)])


def with_extra(**options):
    return make_dataclass("Config", [("lr", float, 0.5), ("extra", object, field(**options))])


def train(config, seed):
    return [EvalResult(1, torch.ones(1), True)]


def run(train, config, folder):
    return sweep(train, {"a": config}, [0], folder, n_jobs=1)["a"][0]


@pytest.mark.parametrize("nest", [lambda config: config, lambda config: {"agent": [config]}])
@pytest.mark.parametrize(
    "default", [{"default": "cpu"}, {"default": object()}, {"default_factory": lambda: np.ones(3)}]
)
def test_stored_runs_count_while_the_new_field_has_its_default(tmp_path, default, nest):
    New = with_extra(**default, metadata=OMIT)
    old = run(train, nest(Old()), tmp_path / "old")
    assert run(pytest.fail, nest(New()), tmp_path / "old").config == old.config
    assert run(train, nest(New()), tmp_path / "new").config == old.config
    with pytest.raises(ValueError, match="has changed"):
        run(train, nest(New(extra="cuda")), tmp_path / "old")


def test_another_value_is_stored_and_compared(tmp_path):
    New = with_extra(default=1, metadata=OMIT)
    assert run(train, New(extra=8), tmp_path).config == {"lr": 0.5, "extra": 8}
    with pytest.raises(ValueError, match="extra: removed"):
        run(train, New(), tmp_path)


def test_an_unmarked_field_is_a_change(tmp_path):
    run(train, Old(), tmp_path)
    with pytest.raises(ValueError, match="extra: added"):
        run(train, with_extra(default=1)(), tmp_path)
