"""Environments for a stack of seeds."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from rl_mind.env._recipe import EnvSource
from rl_mind.env._vec_env import VecEnv
from rl_mind.support import check_memory, whole_number


def stacked_env(
    env_name: EnvSource, num_envs: int, seeds: Iterable[SupportsIndex], **options: Any
) -> VecEnv:
    """One `VecEnv` with the copies of `VecEnv(env_name, num_envs, seed)` for each of `seeds`.

    Copy `i` belongs to member `i % len(seeds)`. Resets are same-step, since a collector would drop
    the rows of next-step resets, and so shift the others to the wrong members.

    Args:
        env_name: A Gymnasium id, or a function that makes one environment.
        num_envs: The number of copies for each member.
        seeds: One for each member, best far apart, as `derive_seed` gives them.
        **options: `VecEnv`'s other arguments.
    """
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must hold one integer for each member, got {seeds!r}")
    firsts = [whole_number("each seed", seed, minimum=0) for seed in seeds]
    copies = whole_number("num_envs", num_envs)
    if not options.pop("same_step_reset", True):
        raise ValueError("a stack needs same-step resets: leave same_step_reset out")
    check_memory(3000 * copies * len(firsts), f"num_envs={copies:,}", "Use fewer copies.")
    each = [first + copy for copy in range(copies) for first in firsts]
    return VecEnv(env_name, len(each), each, same_step_reset=True, **options)
