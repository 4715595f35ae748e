"""CartPole with a force of any size."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleEnv
from numpy.typing import ArrayLike, NDArray

_TWO_PUSHES: spaces.Space[Any] = spaces.Discrete(2)
_PUSH_RIGHT = 1


class ContinuousCartPoleEnv(CartPoleEnv):
    """`CartPole-v1` whose action is a fraction of the full force (id `CartPoleContinuous-v1`).

    Action: `Box(-1, 1, (1,), float64)`, clipped; -1 and 1 are CartPole's two pushes.
    Observation, start states and ending: CartPole's.
    Reward: 1 at every step, whatever `sutton_barto_reward` says.

    Args:
        **kwargs: CartPole's arguments, such as `render_mode`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.action_space = spaces.Box(-1.0, 1.0, (1,), np.float64)

    def step(
        self, action: ArrayLike
    ) -> tuple[NDArray[np.float32], float, bool, bool, dict[str, Any]]:
        """Pushes the cart with `action` (one number) times the full force."""
        fraction = np.asarray(action, np.float64)
        if fraction.size != 1:
            raise ValueError(f"action must be one number, shape (1,); got shape {fraction.shape}.")
        # Gymnasium's own physics runs, as a push to the right with a scaled force.
        full_force, action_space = self.force_mag, self.action_space
        self.force_mag = full_force * min(max(fraction.item(), -1.0), 1.0)
        self.action_space = _TWO_PUSHES
        try:
            obs, _, terminated, truncated, info = super().step(_PUSH_RIGHT)  # type: ignore[no-untyped-call]
        finally:
            self.force_mag, self.action_space = full_force, action_space
        return obs, 1.0, terminated, truncated, info
