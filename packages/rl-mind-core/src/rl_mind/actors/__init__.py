"""Ready-made exploration. These actors explore in `forward`, and pass `act` through."""

from rl_mind.actors._exploration import EpsilonGreedy, GaussianNoise, RecurrentEpsilonGreedy
from rl_mind.actors._random import RandomActor

__all__ = ["EpsilonGreedy", "GaussianNoise", "RandomActor", "RecurrentEpsilonGreedy"]
