"""Playing an actor without leaving a trace on it or on the training run."""

import contextlib
import random
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn


@contextlib.contextmanager
def measuring(*models: object, stream: int = 0) -> Iterator[None]:
    """Put `models` in eval mode under `no_grad`, then restore their modes and all generators.

    Since the generators go back, two measurements in a row would draw the same numbers. Give each
    another `stream` to prevent that.
    """
    modules = [part for x in models if isinstance(x, nn.Module) for part in x.modules()]
    modes = [module.training for module in modules]
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices=gpus), torch.no_grad():
            if stream:
                seed = (int(torch.randint(2**31, ())) + stream) % 2**32
                random.seed(seed)
                np.random.seed(seed)  # noqa: NPY002
                torch.default_generator.manual_seed(seed)
                if gpus:
                    torch.cuda.manual_seed_all(seed)
            for model in models:
                if isinstance(model, nn.Module):
                    model.eval()
            yield
    finally:
        for module, training in zip(modules, modes, strict=True):
            module.training = training
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
