"""Environments for a stack of seeds."""

from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex, TypeVar

from rl_mind._shared_core import count_batch, mark_members, stack_size, whole_number
from rl_mind.env._backends._making import checked_num_envs
from rl_mind.env._recipe import EnvSource
from rl_mind.env._vec_env import VecEnv

BatchT = TypeVar("BatchT")


def stacked_env(
    env_name: EnvSource, num_envs: int, seeds: Iterable[SupportsIndex], **options: Any
) -> VecEnv:
    """One `VecEnv` with the environments of `VecEnv(env_name, num_envs, seed)` for each of `seeds`.

    Environment `i` belongs to member `i % len(seeds)`. Resets are same-step, since a collector
    would drop the rows of next-step resets, and so shift the others to the wrong members.

    Args:
        env_name: A Gymnasium id, or a function that makes one environment.
        num_envs: The number of environments for each member.
        seeds: A distinct one for each member. If two are so close that members would share a
            stream, each member's environments are seeded far apart instead of in a row.
        **options: `VecEnv`'s other arguments.
    """
    if not options.pop("same_step_reset", True):
        raise ValueError("a stack needs same-step resets: leave same_step_reset out")
    return stacked(
        lambda each: VecEnv(env_name, len(each), each, same_step_reset=True, **options),
        num_envs,
        seeds,
    )


def stacked(
    make: Callable[[list[int]], VecEnv], num_envs: int, seeds: Iterable[SupportsIndex]
) -> VecEnv:
    """As `stacked_env`, for a `VecEnv` that `make` builds from the seed of every environment."""
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds must hold one integer for each member, got {seeds!r}")
    firsts = [whole_number("each seed", seed, minimum=0) for seed in seeds]
    num_envs = checked_num_envs(num_envs, len(firsts))
    for stride in (1, 1_000_003):
        each = [first + index * stride for index in range(num_envs) for first in firsts]
        if len(set(each)) == len(each):
            env = make(each)
            env._members = len(firsts)
            return env
    raise ValueError(
        f"members with the seeds {firsts} would play the same episodes. Give each a seed of its "
        "own, such as derive_seed(seed, 'train')."
    )


def members_of(env: object, actor: object) -> int:
    """How many members of a stack take turns in the rows of `env`, when `actor` plays there."""
    in_env, in_actor = getattr(env, "_members", 1), stack_size(actor)
    if 1 < in_env != in_actor > 1:
        raise ValueError(
            f"the environment is for {in_env} seeds, but the actor holds {in_actor}. Give "
            "stacked_env one seed for each member of the stack."
        )
    return max(in_env, in_actor)


def marked(batch: BatchT, members: int, same_step_reset: bool) -> BatchT:
    """A collector's `batch`, with a note of how many `members` take turns in its rows."""
    if members > 1:
        if not same_step_reset:  # Dropping a row would shift all later ones.
            raise ValueError("a stack needs same-step resets: make its env with stacked_env")
        count_batch()
    return mark_members(batch, members)
