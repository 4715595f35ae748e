"""Seeding the global generators, and deriving independent seeds from one."""

import hashlib
import json
import numbers
import random
from typing import SupportsIndex

import numpy as np


def seed_everything(seed: SupportsIndex) -> None:
    """Seed torch's (on every device), NumPy's and Python's global generators.

    Environments have generators of their own: give them `derive_seed(seed, "train")`.
    """
    import torch

    seed = checked_seed(seed)
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)


def derive_seed(seed: SupportsIndex, *labels: str | SupportsIndex) -> int:
    """Return a seed below 2**31 that is unrelated to that of any other seed or labels.

    Copy `i` of a `VecEnv` is seeded `seed + i`, so runs 0 and 1 would share all streams but one.
    Derived seeds lie far apart: `VecEnv(name, 8, seed=derive_seed(seed, "train"))`. The value
    is a hash, the same on every machine and in every release.

    Args:
        seed: The run's seed.
        *labels: Strings or integers that name the use, such as `"eval"` or `"worker", 3`.
    """
    parts = [part if isinstance(part, str) else checked_seed(part, "a label") for part in labels]
    digest = hashlib.sha256(json.dumps([checked_seed(seed), *parts]).encode()).digest()
    return int.from_bytes(digest[:4], "big") >> 1


def checked_seed(seed: object, name: str = "seed") -> int:
    """Return `seed` as an int that every generator accepts."""
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {seed!r}.")
    if not 0 <= int(seed) < 2**32:
        raise ValueError(f"{name} must be from 0 to 2**32 - 1, got {seed}.")
    return int(seed)
