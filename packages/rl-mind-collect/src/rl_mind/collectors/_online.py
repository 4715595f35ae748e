"""Learning after every step, for a number of episodes in each environment."""

from collections.abc import Callable
from typing import Any

import torch

from rl_mind._shared_core import whole_number
from rl_mind.collectors._finished import MAX_KEPT, FinishedEpisodes
from rl_mind.collectors._resumable import watch_finished
from rl_mind.collectors._sarsa import SarsaCollector
from rl_mind.collectors._transitions import TransitionCollector


def learn_online(
    collector: TransitionCollector[Any, Any] | SarsaCollector[Any, Any],
    update: Callable[[Any], object],
    episodes: int,
    *,
    max_steps: int = 100_000,
) -> FinishedEpisodes:
    """Repeat `update(collector.collect(1))` until every environment has ended `episodes` episodes.

    Those that are done sooner play and learn on while they wait for the others.

    Args:
        collector: It carries on with any episodes that are under way.
        update: Learns from one step of each environment.
        episodes: How many episodes of each environment to report.
        max_steps: It is an error if the slowest environment ends no episode in this many steps.

    Returns:
        The first `episodes` of each environment, with every field `[num_envs, episodes]`.
    """
    episodes, max_steps = whole_number("episodes", episodes), whole_number("max_steps", max_steps)
    num_envs, pop, parts = collector.env.num_envs, watch_finished(collector), []
    counts, idle = torch.zeros(num_envs, dtype=torch.long, device="cpu"), 0
    while (missing := episodes - int(counts.min())) > 0:
        if idle >= max_steps:
            raise RuntimeError(
                f"sub-environment {int(counts.argmin())} has ended no episode in {idle:,} steps. "
                "Make the VecEnv with max_episode_steps=..., or give a larger max_steps."
            )
        # An episode takes a step at least, so these are never too many.
        for _ in range(n_steps := min(missing, MAX_KEPT // num_envs or 1)):
            update(collector.collect(1))
        parts.append(pop())
        counts += parts[-1].copies.bincount(minlength=num_envs)
        idle = idle + n_steps if episodes - int(counts.min()) == missing else 0
    ended = FinishedEpisodes.cat(parts)
    firsts = (counts.cumsum(0) - counts)[:, None] + torch.arange(episodes, device="cpu")
    return ended[ended.copies.argsort(stable=True)[firsts]]
