"""A rod swung by a weak motor, by the semi-implicit Euler method."""

from math import pi, tau
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._maths import Maths, Value, scalar_precision
from rl_mind.batched._physics import Physics, State


class Pendulum(Physics):
    """State: angle from upright, angular velocity. The torque keeps the action's precision."""

    arrays_from = 16

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        sin, cos, power, clip = maths.sin, maths.cos, maths.pow, maths.clip
        pull, dt, max_omega = 3 * env.g / (2 * env.l), env.dt, float(env.max_speed)
        gain, square, double = 3.0 / (env.m * env.l**2), maths.square, maths.double
        self._set_action_dtype(np.dtype(np.float32))

        def step(state: State, action: Value) -> tuple[State, Value, Value]:
            angle, omega = state
            torque = clip(action, self._min_torque, self._max_torque)
            motor, effort = double(gain * torque), double(0.001 * square(torque))
            cost = power((angle + pi) % tau - pi, 2.0) + 0.1 * power(omega, 2.0) + effort
            omega = clip(omega + (pull * sin(angle) + motor) * dt, -max_omega, max_omega)
            return (angle + omega * dt, omega), -cost, False

        self.step = step
        self.observe = lambda state: (cos(state[0]), sin(state[0]), state[1])

    def settings(self) -> dict[str, float]:
        return {"g": float(self.env.g)}

    def draw_starts(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        return generator.uniform([-pi, -1.0], [pi, 1.0], (n, 2))

    def complete_starts(self, starts: NDArray[Any]) -> NDArray[Any]:
        angle, omega = starts.T
        return np.array([angle, omega, np.cos(angle), np.sin(angle), omega]).T

    def controls(self, actions: NDArray[Any]) -> Value:
        """An array for both kinds of maths: looping over it gives NumPy scalars."""
        if actions.dtype != self._action_dtype:
            self._set_action_dtype(actions.dtype)
        torques = actions.ravel()
        return torques if self._precision == torques.dtype else torques.astype(self._precision)

    def _set_action_dtype(self, dtype: np.dtype[Any]) -> None:
        self._action_dtype, self._precision = dtype, scalar_precision(dtype)
        self._max_torque = self._precision.type(self.env.max_torque)
        self._min_torque = -self._max_torque
