"""Giving a `Task` to a program that is written as the examples are."""

import dataclasses
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from rl_mind._shared_core import is_recurrent
from rl_mind.experiment import RunConfig, RunResult, UsageError

from ._contract import Learned, Task, Train


def train_of_example(train: Callable[[Any], RunResult], config_type: type[RunConfig]) -> Train:
    """Wrap `train(config)`. Its run folders are temporary."""
    fields = {field.name for field in dataclasses.fields(config_type)}
    if missing := sorted({"env", "gamma"} - fields):
        raise UsageError(
            f"Config has no field {missing[0]}, so it cannot be given a task. Add the field."
        )

    def train_on(task: Task) -> Learned:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            settings: dict[str, Any] = dataclasses.asdict(task) | {"out": Path(folder)}
            # One seed and next to no evaluation, whatever the defaults are.
            settings |= {"seeds": 1, "eval_every": task.steps, "eval_episodes": 2}
            settings |= {"quiet": True, "video": False, "resume": False, "env_kwargs": {}}
            result = train(config_type(**{x: settings[x] for x in settings if x in fields}))
        if not isinstance(result, RunResult) or result.actor is None:
            raise TypeError("train(config) must end with `return run.finish(...)`")
        actor, value = result.actor.eval(), result.value
        device = next((weight.device for weight in actor.parameters()), "cpu")
        return Learned(
            act=lambda obs: _act(actor, obs.to(device)),
            value=None if value is None else lambda obs: value(obs.to(device)),
        )

    return train_on


def _act(actor: Any, obs: Tensor) -> Tensor:
    """An actor with a memory answers as at the start of an episode."""
    if is_recurrent(actor):
        action, _ = actor.act(obs, actor.initial_state(len(obs)))
    else:
        action = actor.act(obs)
    return torch.as_tensor(action)
