"""A rod swung by a weak motor, by the semi-implicit Euler method."""

from math import pi, tau
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._maths import ARRAYS, Maths, Value, scalar_precision
from rl_mind.batched._physics import Physics, State

_START_BOUNDS = np.array([pi, 1.0])


class Pendulum(Physics):
    """State: angle from upright, spin. Control: the motor's acceleration and its cost."""

    arrays_from = 16

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        sin, cos, power, clip = maths.sin, maths.cos, maths.pow, maths.clip
        pull, dt, max_spin = 3 * env.g / (2 * env.l), env.dt, float(env.max_speed)
        self._gain = 3.0 / (env.m * env.l**2)

        def move(state: State, control: Value) -> tuple[State, Value, Value]:
            (angle, spin), (motor, effort) = state, control
            cost = power((angle + pi) % tau - pi, 2.0) + 0.1 * power(spin, 2.0) + effort
            spin = clip(spin + (pull * sin(angle) + motor) * dt, -max_spin, max_spin)
            return (angle + spin * dt, spin), -cost, False

        self.move = move
        self.observe = lambda state: (cos(state[0]), sin(state[0]), state[1])

    def draw_starts(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        return generator.uniform(-_START_BOUNDS, _START_BOUNDS, (n, 2))

    def complete_starts(self, starts: NDArray[Any]) -> NDArray[Any]:
        angle, spin = starts.T
        return np.array([angle, spin, np.cos(angle), np.sin(angle), spin]).T

    def controls(self, actions: NDArray[Any]) -> Value:
        limit = self.env.max_torque
        torques = ARRAYS.clip(actions[:, 0], -limit, limit)
        torques = torques.astype(scalar_precision(torques.dtype), copy=False)
        # No array function is sure to round like a float32 scalar's `** 2`.
        squares = np.fromiter([torque**2 for torque in torques], torques.dtype)
        return self.maths.columns(self._gain * torques, 0.001 * squares)
