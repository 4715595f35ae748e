"""The global generators of torch, NumPy and Python, handled as one."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch


def generator_states() -> dict[str, Any]:
    """Their states, as plain data."""
    return {
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else [],
        "mps": torch.mps.get_rng_state() if torch.backends.mps.is_available() else None,
        "numpy": np.random.get_state(legacy=False),  # noqa: NPY002
        "python": random.getstate(),
    }


def restore_generators(states: Mapping[str, Any]) -> None:
    """Put back what `generator_states` gave."""
    torch.set_rng_state(states["torch"])
    if states["cuda"]:
        torch.cuda.set_rng_state_all(states["cuda"][: torch.cuda.device_count()])
    # Version 1.0.0 saved no "mps", and a state from a Mac may be loaded elsewhere.
    if states.get("mps") is not None and torch.backends.mps.is_available():
        torch.mps.set_rng_state(states["mps"])
    np.random.set_state(states["numpy"])  # noqa: NPY002
    random.setstate(states["python"])


def reseed_generators(seed: int) -> None:
    """Seed those that `generator_states` covers, and no CUDA device that is not yet in use."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)
    if torch.backends.mps.is_available():
        torch.mps.manual_seed(seed)


@contextlib.contextmanager
def generators_preserved() -> Iterator[None]:
    """Undo, on leaving the block, all that it drew or seeded."""
    states = generator_states()
    try:
        yield
    finally:
        restore_generators(states)
