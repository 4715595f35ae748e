"""The NumPy side of a `VecEnv`: it holds the back end, and knows whether that may step.

The sync back end comes next. The others give the same results from a batched simulator, from worker
processes or from another library's vector environment.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, SupportsIndex

from rl_mind._shared_core import whole_number
from rl_mind.env._backends._layout import split_reset_mask
from rl_mind.env._backends._making import lost_state_when_pickled
from rl_mind.env._backends._protocol import Backend, Batch, Info, Outcome
from rl_mind.env._backends._rewards import check_one_each
from rl_mind.env._direct import DirectMoves
from rl_mind.env._recipe import Recipe

Seed = SupportsIndex | Sequence[int | None] | None


class Engine:
    """Every reset and step passes here, whether through a `VecEnv` or through its `gym_env`.

    Attributes:
        moves: Counts those, and loads. A collector sees from it that someone else has made one.
        ready: Whether `advance` may be called: after a reset, and until a step fails midway.
    """

    def __init__(self, recipe: Recipe, num_envs: int, backend: Backend) -> None:
        self.recipe, self.num_envs, self.backend = recipe, num_envs, backend
        self.moves = 0
        self.ready = False

    @functools.cached_property
    def direct_moves(self) -> DirectMoves:
        """Counts the moves that pass us by, such as `env.gym_unwrapped[0].step(action)`."""
        return DirectMoves()  # Made on first use, since an older pickle has none.

    def reset(self, seed: Seed, options: Info | None) -> tuple[Batch, Info]:
        """Start every environment, or those in Gymnasium's option `reset_mask`."""
        seeds = seeds_per_env(seed, self.num_envs)
        if not all(split_reset_mask(options, self.num_envs)[1]) and not self.ready:
            raise RuntimeError("this reset must start every environment: leave out reset_mask")
        self.moves += 1
        self.ready = False
        outputs = self.backend.reset(seed=seeds, options=options)
        self.ready = True
        return outputs

    def advance(self, actions: Batch) -> Outcome:
        """Step every environment, and return new arrays with the five fields of an `EnvStep`.

        With next-step resets, one whose episode has just ended ignores its action. It gives the
        next episode's first observation, a reward of 0 and two false flags.
        """
        if not self.ready:
            raise RuntimeError(
                "call reset() before step(): at the start, after a step that failed midway, and "
                "when the episodes could not be restored or copied"
            )
        self.moves += 1
        self.ready = False  # If an environment raises, those before it have already moved.
        outcome = self.backend.advance(actions)
        check_one_each(outcome[2])
        self.ready = True
        return outcome

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        if self.ready and lost_state_when_pickled(self.backend):  # As Box2D and MuJoCo do.
            self.moves, self.ready = self.moves + 1, False

    def switch_to(self, backend: Backend) -> None:
        """Go on with another back end, such as one that holds a saved state."""
        old, self.backend = self.backend, backend
        if old is not backend:
            old.close()


def seeds_per_env(seed: Seed, num_envs: int) -> list[int | None]:
    """From `None`, one seed (environment `i` gets `seed + i`), or one seed per environment."""
    if seed is None:
        return [None] * num_envs
    if not isinstance(seed, Collection) or getattr(seed, "ndim", 1) == 0:
        first = whole_number("seed", seed, minimum=0)
        return list(range(first, first + num_envs))
    if len(seed) != num_envs:
        raise ValueError(
            f"seed must be one number, or {num_envs} (one per environment); got {seed!r}"
        )
    return [None if own is None else whole_number("seed", own, minimum=0) for own in seed]
