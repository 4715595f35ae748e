"""Seeding the global generators, and deriving independent seeds from one."""

import contextlib
import hashlib
import json
import numbers
import sys
from collections.abc import Iterator
from typing import SupportsIndex, TypeGuard


def seed_everything(seed: SupportsIndex) -> None:
    """Seed torch's (on every device), NumPy's and Python's global generators.

    Environments have generators of their own: give them `derive_seed(seed, "train")`.
    """
    import torch

    from rl_mind._shared_core import reseed_generators

    seed = checked_seed(seed)
    reseed_generators(seed)
    torch.manual_seed(seed)  # Also for a GPU that is not in use yet.


def derive_seed(seed: SupportsIndex, *labels: str | SupportsIndex) -> int:
    """Return a seed below 2**31 that is unrelated to that of any other seed or labels.

    Environment `i` of a `VecEnv` is seeded `seed + i`, so runs 0 and 1 would share all streams but
    one. Derived seeds lie far apart: `VecEnv(name, 8, seed=derive_seed(seed, "train"))`. The value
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
    if not is_integer(seed):
        raise TypeError(f"{name} must be an integer, got {seed!r}.")
    if not 0 <= int(seed) < 2**32:
        raise ValueError(f"{name} must be from 0 to 2**32 - 1, got {seed}.")
    return int(seed)


def is_integer(value: object) -> TypeGuard[SupportsIndex]:
    """Whether `value` is an integer of Python's or NumPy's, and no boolean."""
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@contextlib.contextmanager
def isolated(seed: int) -> Iterator[None]:
    """Give a user's `train` seeded generators and one torch thread, then undo all that it set."""
    import torch

    from rl_mind._shared_core import generators_preserved

    threads, dtype = torch.get_num_threads(), torch.get_default_dtype()
    precision = matmul_precision()
    with generators_preserved():
        try:
            torch.set_num_threads(1)
            seed_everything(seed)
            yield
        finally:
            torch.set_num_threads(threads)
            torch.set_default_dtype(dtype)
            if precision and precision != matmul_precision():
                torch.set_float32_matmul_precision(precision)


def matmul_precision() -> str | None:
    """Return torch's float32 precision, or `None` if torch is not loaded or cannot tell."""
    torch = sys.modules.get("torch")
    try:
        return str(torch.get_float32_matmul_precision()) if torch else None
    except RuntimeError:  # It was set per backend, through `fp32_precision`.
        return None
