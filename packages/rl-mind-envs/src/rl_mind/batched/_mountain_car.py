"""A weak car in a valley (Moore, 1990)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._maths import Maths, Value, scalar_precision
from rl_mind.batched._physics import Physics, State

_GRAVITY = 0.0025


class _Valley(Physics):
    """Both cars start at rest near the bottom."""

    def settings(self) -> dict[str, float]:
        return {"goal_velocity": float(self.env.goal_velocity)}

    def draw_starts(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        return np.array([generator.uniform(-0.6, -0.4, n), np.zeros(n)]).T


class MountainCar(_Valley):
    """State: position, speed."""

    arrays_from = 20
    fixed_reward = -1.0

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        cos, clip, where = maths.cos, maths.clip, maths.where
        wall, end, max_speed = env.min_position, env.max_position, env.max_speed
        goal, goal_speed = env.goal_position, env.goal_velocity
        push_of = maths.lookup([-env.force, 0.0, env.force])

        def step(state: State, action: Value) -> tuple[State, Value, Value]:
            position, speed = state
            change = push_of(action) - _GRAVITY * cos(3 * position)
            speed = clip(speed + change, -max_speed, max_speed)
            position = clip(position + speed, wall, end)
            speed = where((position == wall) & (speed < 0), 0.0, speed)
            return (position, speed), -1.0, (position >= goal) & (speed >= goal_speed)

        self.step = step


class ContinuousMountainCar(_Valley):
    """State: position, speed, and 1 once they are float32.

    Gymnasium keeps this state in float32 after the first step, and mixes it with the action and
    with Python floats. Under NumPy 2 a Python float takes its partner's precision, and a clipped
    value becomes a Python float: so each quantity here has a flag that tells if it is float32.
    """

    arrays_from = 12

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        cos, clip, where, narrow = maths.cos, maths.clip, maths.where, maths.narrow
        min_action, max_action, power = env.min_action, env.max_action, env.power
        wall, end, max_speed = env.min_position, env.max_position, env.max_speed
        goal, goal_speed = env.goal_position, env.goal_velocity
        self._action_precision: type[Any] = np.float32
        stays_narrow = float(scalar_precision(np.dtype(np.float32)) == np.float32)

        def step(state: State, action: Value) -> tuple[State, Value, Value]:
            position, speed, stored32 = state
            allowed = clip(action, min_action, max_action)
            kept, precision = allowed == action, self._action_precision
            push = narrow(allowed * narrow(power, kept, precision), kept, precision)
            state32 = stored32 * stays_narrow > 0
            slope = _GRAVITY * cos(narrow(3 * position, state32))
            change = narrow(push - narrow(slope, kept, precision), kept, precision)

            speed32 = state32 > kept if precision is np.float64 else state32
            speed = narrow(speed + narrow(change, speed32), speed32)
            capped = abs(speed) > narrow(max_speed, speed32)
            speed = where(capped, where(speed > 0, max_speed, -max_speed), speed)

            position32 = state32 & (speed32 | capped)
            position = narrow(position + narrow(speed, position32), position32)
            at_wall = position <= narrow(wall, position32)
            position = where(at_wall, wall, where(position > end, end, position))
            speed = where(at_wall & (speed < 0), 0.0, speed)

            fast_enough = speed >= narrow(goal_speed, speed32 > capped)
            arrived = (position >= narrow(goal, position32)) & fast_enough
            state = narrow(position, True), narrow(speed, True), stored32 * 0.0 + 1.0
            return state, 100.0 * arrived - maths.pow(action, 2.0) * 0.1, arrived

        self.step = step
        self.observe = lambda state: state[:2]

    def complete_starts(self, starts: NDArray[Any]) -> NDArray[Any]:
        return np.column_stack([starts, np.zeros(len(starts)), starts])

    def controls(self, actions: NDArray[Any]) -> Value:
        self._action_precision = scalar_precision(actions.dtype).type
        return super().controls(actions)

    def copy_state_to(self, state: NDArray[np.float64], env: Any, fresh: bool) -> None:
        env.state = state[:2].astype(np.float64 if fresh else np.float32)
