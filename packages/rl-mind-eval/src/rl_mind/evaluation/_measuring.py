"""Playing an actor without leaving a trace on it or on the training run."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from rl_mind.core import Action, RecurrentActor, TensorStruct
from rl_mind.support import (
    AnyActor,
    Tree,
    as_recurrent,
    complete,
    generators_preserved,
    reseed_generators,
)


@contextlib.contextmanager
def measuring(*models: object, stream: int = 0) -> Iterator[None]:
    """Put `models` in eval mode under `no_grad`, then restore their modes and all generators.

    Since the generators go back, two measurements in a row would draw the same numbers. Give each
    another `stream` to prevent that.
    """
    roots = [root for model in models for root in _networks(model)]
    modules = [part for root in roots for part in root.modules()]
    modes = [module.training for module in modules]
    had_grad = torch.is_grad_enabled()

    def restore_modes() -> None:
        torch.set_grad_enabled(had_grad)  # Ctrl-C may have come just before `no_grad` ended.
        # Through `train`, which users override. Parents come first, and children correct them.
        for module, training in zip(modules, modes, strict=True):
            if module.training != training:
                module.train(training)

    try:
        with generators_preserved(), torch.no_grad():
            if stream:
                reseed_generators((int(torch.randint(2**31, (), device="cpu")) + stream) % 2**32)
            for root in roots:
                root.eval()
            yield
        restore_modes()
    except BaseException:  # Not `finally`, in which Ctrl-C could stop the restoring itself.
        complete(restore_modes)
        raise


def _networks(model: object) -> list[nn.Module]:
    """`model` if it is a module, else the modules that it holds."""
    parts = [model] if isinstance(model, nn.Module) else getattr(model, "__dict__", {}).values()
    return [part for part in parts if isinstance(part, nn.Module)]


class Evaluating(RecurrentActor[Action, TensorStruct, Tree]):
    """Shows a collector the evaluation behaviour of `actor`."""

    def __init__(self, actor: AnyActor[Action, Tree]) -> None:
        super().__init__()
        self.actor = as_recurrent(actor)

    def initial_state(self, batch_size: int) -> TensorStruct:
        return self.actor.initial_state(batch_size)

    def forward(self, obs: Tree, state: TensorStruct) -> tuple[Action, TensorStruct]:
        value, state = self.actor.act(obs, state)
        return Action(value), state
