"""Chooses a back end, and replaces it when real copies or a saved state are needed."""

import copy
import os
from collections.abc import Mapping
from typing import Any, Literal

from gymnasium.vector import VectorEnv

from rl_mind.core._checks import number_between, whole_number
from rl_mind.env._async import AsyncCopies
from rl_mind.env._backend import Backend, Info, Outcome, split_reset_mask
from rl_mind.env._recipe import Recipe
from rl_mind.env._simulator import Simulator
from rl_mind.env._sync import SyncCopies

BackendName = Literal["batched", "sync", "async"]


class Engine:
    """The NumPy side of a `VecEnv`. `moves` counts resets, steps and loads, whoever made them."""

    def __init__(
        self,
        recipe: Recipe,
        num_envs: int,
        backend: str,
        num_workers: int | None,
        worker_timeout: float | None,
    ) -> None:
        if backend not in ("auto", "batched", "sync", "async"):
            raise ValueError(
                f'backend must be "auto", "batched", "sync" or "async", got {backend!r}'
            )
        if num_workers is not None and backend != "async":
            raise ValueError(f'num_workers needs backend="async", got backend={backend!r}')
        workers = _usable_cores() if num_workers is None else num_workers
        self._num_workers = min(whole_number("num_workers", workers), num_envs)
        if worker_timeout is not None:
            worker_timeout = number_between("worker_timeout", worker_timeout, 0)
        self._worker_timeout = worker_timeout
        self.recipe, self.num_envs = recipe, num_envs
        self.moves = 0
        self.ready = False

        simulator = recipe.make_simulator(num_envs) if backend in ("auto", "batched") else None
        self.backend: Backend
        if simulator is not None:
            self.backend = Simulator(simulator)
        elif backend == "batched":
            raise ValueError(
                f"no installed simulator is sure to equal {recipe.label} with these arguments "
                'and wrappers. Use backend="auto".'
            )
        else:
            self.backend = self._new_workers() if backend == "async" else self._new_copies()

    @property
    def backend_name(self) -> BackendName:
        if isinstance(self.backend, Simulator):
            return "batched"
        return "async" if isinstance(self.backend, AsyncCopies) else "sync"

    def reset(self, seed: Any, options: Info | None) -> tuple[Any, Info]:
        seeds = seeds_per_copy(seed, self.num_envs)
        if not all(split_reset_mask(options, self.num_envs)[1]) and not self.ready:
            raise RuntimeError("this reset must start every copy: leave out reset_mask")
        self.moves += 1
        self.ready = False
        outputs = self.backend.reset(seed=seeds, options=options)
        self.ready = True
        return outputs

    def advance(self, actions: Any) -> Outcome:
        if not self.ready:
            raise RuntimeError(
                "call reset() before step(): at the start, and after a step that failed midway"
            )
        self.moves += 1
        self.ready = False  # If a copy raises, those before it have already moved.
        outcome = self.backend.advance(actions)
        self.ready = True
        return outcome

    def through(self, vector_env: VectorEnv[Any, Any, Any]) -> "Engine":
        """An engine that steps `vector_env`, which is usually a wrapper around this one's view."""
        engine = copy.copy(self)
        engine.backend = Simulator(vector_env)
        return engine

    def real_copies(self) -> SyncCopies | AsyncCopies:
        """The back end, after a simulator has handed its state over to real environments."""
        if isinstance(self.backend, SyncCopies | AsyncCopies):
            return self.backend
        copies = self._new_copies()
        if isinstance(self.backend, Simulator):
            copies.take_over(self.backend, started=self.ready)
        self._switch_to(copies)
        return copies

    def state_dict(self) -> dict[str, Any]:
        return {"ready": self.ready, **self.backend.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore into a new back end, so that a failure leaves the current one as it was."""
        ready = bool(state["ready"])
        simulator = None if state["simulator"] is None else self._restored_simulator(state)
        if simulator is not None and state["copies"] is None and self.backend_name == "batched":
            self._switch_to(simulator)
        else:
            copies = self._new_workers() if self.backend_name == "async" else self._new_copies()
            try:
                if simulator is not None and isinstance(copies, SyncCopies):
                    copies.take_over(simulator, started=ready)
                if state["copies"] is not None:
                    copies.replay(state["copies"])
            except BaseException:
                copies.close()
                raise
            self._switch_to(copies)
        self.ready = ready
        self.moves += 1

    def _restored_simulator(self, state: Mapping[str, Any]) -> Simulator:
        found = None if self.backend_name == "async" else self.recipe.make_simulator(self.num_envs)
        if found is None:
            raise ValueError(
                f"the state of {self.recipe.label} was saved from a batched simulator, which this "
                'VecEnv cannot use. Build it as when saved, with backend="auto".'
            )
        simulator = Simulator(found)
        simulator.load(state["simulator"])
        return simulator

    def _new_copies(self) -> SyncCopies:
        return SyncCopies(self.recipe, range(self.num_envs))

    def _new_workers(self) -> AsyncCopies:
        return AsyncCopies(self.recipe, self.num_envs, self._num_workers, self._worker_timeout)

    def _switch_to(self, backend: Backend) -> None:
        old, self.backend = self.backend, backend
        old.close()


def seeds_per_copy(seed: Any, num_envs: int) -> list[int | None]:
    """From `None`, one seed (copy `i` gets `seed + i`), or one seed per copy."""
    if seed is None:
        return [None] * num_envs
    if not hasattr(seed, "__len__") or getattr(seed, "ndim", 1) == 0:
        first = whole_number("seed", seed, minimum=0)
        return list(range(first, first + num_envs))
    if len(seed) != num_envs:
        raise ValueError(f"seed must be one number, or {num_envs} (one per copy); got {seed!r}")
    return [None if own is None else whole_number("seed", own, minimum=0) for own in seed]


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
