"""Playing an actor without leaving a trace on it or on the training run."""

import contextlib
import math
import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import rl_mind._shared_core as core
from rl_mind._shared_core import AnyActor, NotFiniteError, Tree
from rl_mind.core import Action, RecurrentActor, TensorStruct

WHY_NOT_FINITE = (
    "Training has diverged. Lower the learning rate, or look for an infinite reward or "
    "observation, a division by zero or a log of zero."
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
        with core.generators_preserved(), torch.no_grad():
            if stream:
                core.reseed_generators(
                    (int(torch.randint(2**31, (), device="cpu")) + stream) % 2**32
                )
            for root in roots:
                root.eval()
            with _own_generators([*models, *modules], reseed=bool(stream)):
                yield
        restore_modes()
    except BaseException:  # Not `finally`, in which Ctrl-C could stop the restoring itself.
        core.complete(restore_modes)
        raise


def refuse_nan(actor: object) -> None:
    """Raise if `actor` has diverged. It would still choose actions, and so get a score."""
    for network in _networks(actor):
        # A single NaN in a buffer or an attribute often stands for "no value yet".
        buffers = {name: x for name, x in network.named_buffers() if x.ndim}
        tables = {name: x for name, x in vars(network).items() if _is_table(x)}
        for name, values in (dict(network.named_parameters()) | buffers | tables).items():
            if has_diverged(values):
                raise NotFiniteError(f"The actor's {name} holds NaN or infinity. {WHY_NOT_FINITE}")


def has_diverged(values: Tensor | NDArray[Any]) -> bool:
    """Whether there is a NaN, or a learnt weight is +inf. A table may rightly hold -inf."""
    if isinstance(values, np.ndarray):
        return bool(np.isnan(values).any())
    if nn.parameter.is_lazy(values):
        return False
    return bool(values.isnan().any() or (values.requires_grad and (values == math.inf).any()))


def _is_table(value: object) -> bool:
    if isinstance(value, Tensor):
        return value.ndim > 1 and value.layout == torch.strided
    return isinstance(value, np.ndarray) and value.ndim > 1 and value.dtype.kind == "f"


@contextlib.contextmanager
def _own_generators(holders: Iterable[object], reseed: bool) -> Iterator[None]:
    """Treat the generators that an actor owns as the global ones are treated."""
    kinds = torch.Generator, np.random.Generator, random.Random
    parts = [part for holder in holders for part in getattr(holder, "__dict__", {}).values()]
    generators = [part for part in parts if isinstance(part, kinds)]
    with contextlib.ExitStack() as restore:
        for generator in generators:
            handle = core.handle_of("a generator", generator)
            restore.callback(handle.put, handle.get())
            if reseed:
                _reseed(generator, random.getrandbits(32))
        yield


def _reseed(generator: torch.Generator | np.random.Generator | random.Random, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)


def _networks(model: object) -> list[nn.Module]:
    """`model` if it is a module, else the modules that it holds."""
    parts = [model] if isinstance(model, nn.Module) else getattr(model, "__dict__", {}).values()
    return [part for part in parts if isinstance(part, nn.Module)]


class Evaluating(RecurrentActor[Action, TensorStruct, Tree]):
    """Shows a collector the evaluation behaviour of `actor`."""

    def __init__(self, actor: AnyActor[Action, Tree]) -> None:
        super().__init__()
        self.actor = core.as_recurrent(actor)

    def initial_state(self, batch_size: int) -> TensorStruct:
        return self.actor.initial_state(batch_size)

    def forward(self, obs: Tree, state: TensorStruct) -> tuple[Action, TensorStruct]:
        value, state = self.actor.act(obs, state)
        return Action(value), state
