"""Sweeps over configs and seeds that survive a kill, and the seeds to give each run."""

from ._results import Failure, Results, Run
from ._seeding import derive_seed, seed_everything
from ._store import load_results
from ._sweep import sweep

__all__ = ["Failure", "Results", "Run", "derive_seed", "load_results", "seed_everything", "sweep"]
