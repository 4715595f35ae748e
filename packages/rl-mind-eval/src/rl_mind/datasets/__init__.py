"""Demonstrations: record them, exchange them with Minari, and load them for a learner.

The files themselves are those of `rl_mind.data.save_dataset`.
"""

from rl_mind.datasets._demonstrations import load_demonstrations, record_episodes
from rl_mind.datasets._minari import from_minari, to_minari

__all__ = ["from_minari", "load_demonstrations", "record_episodes", "to_minari"]
