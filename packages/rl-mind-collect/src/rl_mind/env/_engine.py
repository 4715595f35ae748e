"""The NumPy side of a `VecEnv`: it holds the back end, and knows whether that may step."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, SupportsIndex

from rl_mind._shared_core import whole_number
from rl_mind.env._backends._layout import split_reset_mask
from rl_mind.env._backends._protocol import Backend, Batch, Copies, Info, Outcome
from rl_mind.env._backends._restoring import lost_state_when_pickled, restore_backend
from rl_mind.env._direct import DirectMoves
from rl_mind.env._recipe import Recipe

Seed = SupportsIndex | Sequence[int | None] | None


class Engine:
    """Every reset, step and load passes here, whether through a `VecEnv` or through its `gym_env`.

    Attributes:
        moves: How many there have been. A collector sees from it that someone else made one.
        ready: Whether `advance` may be called: after a reset, and until a step fails midway.
    """

    def __init__(self, recipe: Recipe, num_envs: int, backend: Backend) -> None:
        self.recipe, self.num_envs, self.backend = recipe, num_envs, backend
        self.moves = 0
        self.ready = False

    @functools.cached_property
    def direct_moves(self) -> DirectMoves:
        return DirectMoves()  # Made on first use, since an older pickle has none.

    def reset(self, seed: Seed, options: Info | None) -> tuple[Batch, Info]:
        seeds = seeds_per_copy(seed, self.num_envs)
        if not all(split_reset_mask(options, self.num_envs)[1]) and not self.ready:
            raise RuntimeError("this reset must start every copy: leave out reset_mask")
        self.moves += 1
        self.ready = False
        outputs = self.backend.reset(seed=seeds, options=options)
        self.ready = True
        return outputs

    def advance(self, actions: Batch) -> Outcome:
        """Step every copy, and return new arrays with the five fields of an `EnvStep`.

        With next-step resets, a copy whose episode has just ended ignores its action. It gives the
        next episode's first observation, a reward of 0 and two false flags.
        """
        if not self.ready:
            raise RuntimeError(
                "call reset() before step(): at the start, after a step that failed midway, and "
                "when the episodes could not be restored or copied"
            )
        self.moves += 1
        self.ready = False  # If a copy raises, those before it have already moved.
        outcome = self.backend.advance(actions)
        self.ready = True
        return outcome

    def real_copies(self) -> Copies:
        """The back end, after a simulator has handed its state over to real environments."""
        copies = self.backend.real_copies(self.recipe, started=self.ready)
        self._switch_to(copies)
        return copies

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """Say whether the copies are restored exactly. If not, they await a reset."""
        ready = bool(state["ready"])
        backend, is_exact = restore_backend(self.backend, self.recipe, self.num_envs, state)
        self.moves += 1
        self.ready = ready and is_exact
        self._switch_to(backend)
        return is_exact

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        if self.ready and lost_state_when_pickled(self.backend):
            self.moves, self.ready = self.moves + 1, False

    def _switch_to(self, backend: Backend) -> None:
        old, self.backend = self.backend, backend
        if old is not backend:
            old.close()


def seeds_per_copy(seed: Seed, num_envs: int) -> list[int | None]:
    """From `None`, one seed (copy `i` gets `seed + i`), or one seed per copy."""
    if seed is None:
        return [None] * num_envs
    if not isinstance(seed, Collection) or getattr(seed, "ndim", 1) == 0:
        first = whole_number("seed", seed, minimum=0)
        return list(range(first, first + num_envs))
    if len(seed) != num_envs:
        raise ValueError(f"seed must be one number, or {num_envs} (one per copy); got {seed!r}")
    return [None if own is None else whole_number("seed", own, minimum=0) for own in seed]
