import hashlib
import random
import subprocess
import sys

import numpy as np
import pytest
import torch

from rl_mind.experiment import derive_seed, seed_everything


def draws(seed):
    seed_everything(seed)
    return [torch.rand(1).item(), np.random.rand(), random.random()]  # noqa: NPY002


def test_seed_everything_seeds_the_three_generators():
    assert draws(3) == draws(np.int64(3))
    assert all(a != b for a, b in zip(draws(3), draws(4), strict=True))
    assert draws(3)[0] == torch.rand(1, generator=torch.Generator().manual_seed(3)).item()


@pytest.mark.parametrize("seed", [-1, 2**32, 1.0, "1", None, True])
def test_a_bad_seed_is_refused_before_anything_is_seeded(seed):
    before = random.getstate()
    for function in (seed_everything, derive_seed):
        with pytest.raises((TypeError, ValueError), match="seed must be"):
            function(seed)
    assert random.getstate() == before


def test_derived_seeds_leave_room_for_many_copies():
    labels = [(), ("train",), ("eval",), ("worker", 1), ("worker", "1"), ("worker1",)]
    seeds = np.sort([derive_seed(seed, *label) for seed in range(20) for label in labels])
    assert np.diff(seeds).min() > 1024
    assert 0 <= seeds[0] < seeds[-1] < 2**31


def test_derived_seeds_never_change():
    expected = int(hashlib.sha256(b'[0, "train", 2]').hexdigest()[:8], 16) // 2
    assert derive_seed(0, "train", 2) == derive_seed(np.int32(0), "train", np.int64(2)) == expected


def test_the_modules_import_nothing_heavy():
    code = (
        "import sys, rl_mind.experiment, rl_mind.stats, rl_mind.plots;"
        "heavy = {'torch', 'gymnasium', 'joblib', 'matplotlib', 'pandas', 'ray', 'scipy', 'tqdm'};"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
