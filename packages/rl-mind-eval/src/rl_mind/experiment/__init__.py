"""Seeds, and sweeps over configs and seeds."""

from ._seeding import derive_seed, seed_everything

__all__ = ["derive_seed", "seed_everything"]
