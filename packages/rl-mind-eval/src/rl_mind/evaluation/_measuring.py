"""Playing an actor without leaving a trace on it or on the training run."""

import contextlib
from collections.abc import Iterator

import torch
from torch import nn

from rl_mind.core._generators import generators_preserved, reseed_generators


@contextlib.contextmanager
def measuring(*models: object, stream: int = 0) -> Iterator[None]:
    """Put `models` in eval mode under `no_grad`, then restore their modes and all generators.

    Since the generators go back, two measurements in a row would draw the same numbers. Give each
    another `stream` to prevent that.
    """
    modules = [part for x in models if isinstance(x, nn.Module) for part in x.modules()]
    modes = [module.training for module in modules]
    try:
        with generators_preserved(), torch.no_grad():
            if stream:
                reseed_generators((int(torch.randint(2**31, ())) + stream) % 2**32)
            for model in models:
                if isinstance(model, nn.Module):
                    model.eval()
            yield
    finally:
        for module, training in zip(modules, modes, strict=True):
            module.training = training
