"""What a classic-control task tells the simulators that run it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._maths import FLOATS, Maths, Value

State = Sequence[Value]


class Physics(ABC):
    """A task's equations, for one environment or for all according to `maths`.

    Args:
        env: The real, unwrapped environment, whose constants are used.
        maths: `FLOATS` or `ARRAYS`.
    """

    # From this many environments on, arrays are faster than a loop over floats.
    arrays_from: ClassVar[int]
    # The reward of every step, if it never changes; what `step` returns is then not read.
    fixed_reward: float | None = None
    # `observe(state)` gives the observation's components. None: they are the state's.
    observe: Callable[[State], State] | None = None
    # `step(state, action)` gives the next state, the reward and whether the episode terminates.
    step: Callable[[State, Value], tuple[State, Value, Value]]

    def __init__(self, env: Any, maths: Maths) -> None:
        self.env = env
        self.maths = maths

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and deep copies are built anew, as the equations are closures."""
        return type(self), (self.env, self.maths)

    def settings(self) -> dict[str, float]:
        """Those of the environment's arguments that change the equations."""
        return {}

    def draw(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        """The next `n` starts, laid out by `complete_starts`."""
        return self.complete_starts(self.draw_starts(generator, n))

    @abstractmethod
    def draw_starts(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        """The values of `env.state` after each of `n` plain resets, `[n, ...]`."""

    def controls(self, actions: NDArray[Any]) -> Value:
        """The actions as `step` takes them: a `[B]` array, or Python numbers to loop over."""
        if self.maths is FLOATS:
            return actions.ravel().tolist()
        return actions if actions.ndim == 1 else actions[:, 0].astype(np.float64)

    def complete_starts(self, starts: NDArray[Any]) -> NDArray[Any]:
        """`[n, state_dim + obs_dim]` from `env.state`s; just the states if they are observed."""
        return starts

    def copy_state_to(self, state: NDArray[np.float64], env: Any, fresh: bool) -> None:
        """Writes a state into a real environment; `fresh` if its episode has not moved yet."""
        env.state = state
