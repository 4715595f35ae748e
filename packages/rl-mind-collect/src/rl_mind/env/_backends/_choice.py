"""Making the back end that the user asks for."""

import os

from rl_mind._shared_core import check_memory, number_between, whole_number
from rl_mind.env._backends._async import AsyncCopies
from rl_mind.env._backends._native import Native
from rl_mind.env._backends._protocol import Backend
from rl_mind.env._backends._simulator import Simulator
from rl_mind.env._backends._sync import SyncCopies
from rl_mind.env._recipe import GivenVector, Recipe


def make_backend(
    recipe: Recipe, num_envs: int, name: str, num_workers: int | None, worker_timeout: float | None
) -> Backend:
    """The back end that `VecEnv`'s arguments describe."""
    if isinstance(recipe.source, GivenVector):
        return Native(recipe.source.envs, recipe.same_step_reset)
    if name not in ("auto", "batched", "sync", "async"):
        raise ValueError(f'backend must be "auto", "batched", "sync" or "async", got {name!r}')
    if num_workers is not None and name != "async":
        raise ValueError(f'num_workers needs backend="async", got backend={name!r}')
    if worker_timeout is not None:
        worker_timeout = number_between("worker_timeout", worker_timeout, 0)
    if name == "async":
        workers = whole_number("num_workers", _cores() if num_workers is None else num_workers)
        return AsyncCopies(recipe, num_envs, min(workers, num_envs), worker_timeout)
    if name != "sync" and (simulator := recipe.make_simulator(num_envs)) is not None:
        return Simulator(simulator)
    if name == "batched":
        raise ValueError(
            f"no installed simulator is sure to equal {recipe.label} with these arguments "
            'and wrappers. Use backend="auto".'
        )
    return SyncCopies(recipe, range(num_envs))


def checked_num_envs(num_envs: int, members: int = 1) -> int:
    """`num_envs` as an int, if that many environments for each of `members` fit in memory."""
    count = whole_number("num_envs", num_envs)
    # Each has a generator, and even in a simulator that takes about 3 kB.
    check_memory(3000 * count * members, f"num_envs={count:,}", "Use fewer environments.")
    return count


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
