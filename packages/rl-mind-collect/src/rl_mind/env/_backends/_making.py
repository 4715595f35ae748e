"""Making a back end: the one that the user asks for, or one that holds a saved state."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from rl_mind._shared_core import StateDict, check_memory, fall_back, number_between, whole_number
from rl_mind.checkpoint import InexactResumeWarning
from rl_mind.env._backends._async import AsyncCopies
from rl_mind.env._backends._native import Native
from rl_mind.env._backends._protocol import Backend, Copies
from rl_mind.env._backends._replay import without_episodes
from rl_mind.env._backends._simulator import Simulator
from rl_mind.env._backends._sync import SyncCopies
from rl_mind.env._recipe import GivenVector, Recipe


def make_backend(
    recipe: Recipe, num_envs: int, name: str, num_workers: int | None, worker_timeout: float | None
) -> Backend:
    if isinstance(recipe.source, GivenVector):
        return Native(recipe.source.envs, recipe.same_step_reset)
    if name not in ("auto", "batched", "sync", "async"):
        raise ValueError(f'backend must be "auto", "batched", "sync" or "async", got {name!r}')
    if num_workers is not None and name != "async":
        raise ValueError(f'num_workers needs backend="async", got backend={name!r}')
    if worker_timeout is not None:
        worker_timeout = number_between("worker_timeout", worker_timeout, 0)
    if name == "async":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        workers = (cores or 1) if num_workers is None else whole_number("num_workers", num_workers)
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


def saved_state(backend: Backend) -> StateDict:
    """What it takes to carry on exactly; or, where that is allowed, a note of why it is missing."""
    try:
        return backend.state_dict()
    except NotImplementedError as error:
        fall_back(error)
        return {"unsaved": str(error)}


def restore_backend(
    current: Backend, recipe: Recipe, num_envs: int, state: Mapping[str, Any]
) -> tuple[Backend, bool]:
    """A back end with the saved state, and whether that is exact. If not, it awaits a reset.

    It is a new one, so that a failure leaves the `current` one as it was.
    """
    if "native" in state:
        if not isinstance(current, Native):
            raise ValueError("this state was saved from a VecEnv made by from_vector: use one")
        if not (is_exact := current.load(state["native"])):
            fall_back(ValueError(f"{recipe.label} has no state_dict to save."), expected=True)
        return current, is_exact
    if "unsaved" in state:
        fall_back(ValueError(f"the environment cannot be restored: {state['unsaved']}"))
        return current, False
    if state["simulator"] is None:
        copies = current.new_copies(recipe)
    else:
        found = None if current.name == "async" else recipe.make_simulator(num_envs)
        if found is None:
            message = (
                f"the state of {recipe.label} was saved from a batched simulator, which this "
                'VecEnv cannot use. Build it as when saved, with backend="auto".'
            )
            fall_back(ValueError(message))
            return current, False
        simulator = Simulator(found)
        simulator.load(state["simulator"])
        if state["copies"] is None and current.name == "batched":
            return simulator, True
        copies = simulator.real_copies(recipe, started=bool(state["ready"]))
    try:
        return _replayed(copies, state["copies"]), True
    except ValueError as error:
        fall_back(error)
    return _replayed(current.new_copies(recipe), [*map(without_episodes, state["copies"])]), False


def lost_state_when_pickled(backend: Backend) -> bool:
    """Whether an unpickled or deep-copied back end has to start afresh. If so, warn."""
    if lost := isinstance(backend, SyncCopies) and backend.lost_state_when_pickled():
        warnings.warn(
            "Pickling and copy.deepcopy lose the state of this environment, and any attribute set "
            "since it was made, so the copy starts fresh episodes. For an exact copy, build "
            "another and give its load_state_dict the state_dict of the first.",
            InexactResumeWarning,
            stacklevel=1,
        )
    return lost


def _replayed(copies: Copies, states: Sequence[StateDict] | None) -> Copies:
    try:
        if states is not None:
            copies.replay(states)
    except BaseException:
        copies.close()
        raise
    return copies
