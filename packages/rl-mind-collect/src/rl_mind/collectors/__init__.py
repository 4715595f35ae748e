"""Run an actor in an environment and record what happens: as steps, rollouts or episodes."""

from rl_mind.collectors._episodes import EpisodeCollector
from rl_mind.collectors._finished import FinishedEpisodes
from rl_mind.collectors._online import learn_online
from rl_mind.collectors._rollouts import RolloutCollector
from rl_mind.collectors._sarsa import SarsaCollector, SarsaTransitions
from rl_mind.collectors._transitions import TransitionCollector

__all__ = [
    "EpisodeCollector",
    "FinishedEpisodes",
    "RolloutCollector",
    "SarsaCollector",
    "SarsaTransitions",
    "TransitionCollector",
    "learn_online",
]
