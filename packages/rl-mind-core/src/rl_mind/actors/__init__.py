"""Ready-made exploration around any actor, and a base for actors with continuous actions."""

from rl_mind.actors._continuous import ContinuousActor
from rl_mind.actors._exploration import EpsilonGreedy, GaussianNoise, RecurrentEpsilonGreedy
from rl_mind.actors._random import RandomActor
from rl_mind.actors._tables import QTables, greedy

__all__ = [
    "ContinuousActor",
    "EpsilonGreedy",
    "GaussianNoise",
    "QTables",
    "RandomActor",
    "RecurrentEpsilonGreedy",
    "greedy",
]
