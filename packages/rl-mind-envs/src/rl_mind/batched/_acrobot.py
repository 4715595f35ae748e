"""Two links with a motor between them (Sutton, 1996), by one Runge-Kutta step of order four."""

from math import pi, tau
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._maths import Maths, Value
from rl_mind.batched._physics import Physics, State

_GRAVITY = 9.8


class Acrobot(Physics):
    """State: the two angles, the two angular velocities."""

    arrays_from = 22

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        sin, cos, power, clip, where = maths.sin, maths.cos, maths.pow, maths.clip, maths.where
        mass1, mass2, inertia = env.LINK_MASS_1, env.LINK_MASS_2, env.LINK_MOI
        length1, centre1, centre2 = env.LINK_LENGTH_1, env.LINK_COM_POS_1, env.LINK_COM_POS_2
        dt, max_omega1, max_omega2 = env.dt, env.MAX_VEL_1, env.MAX_VEL_2
        own1, own2 = mass1 * centre1**2, mass2 * centre2**2 + inertia
        reach, lever = length1**2 + centre2**2, length1 * centre2
        coupling = mass2 * length1 * centre2
        weight1 = (mass1 * centre1 + mass2 * length1) * _GRAVITY
        weight2 = mass2 * centre2 * _GRAVITY
        torque_of = maths.lookup([float(torque) for torque in env.AVAIL_TORQUE])

        def derivatives(state: State, torque: Value) -> State:
            angle1, angle2, omega1, omega2 = state
            sine, cosine = sin(angle2), cos(angle2)
            d1 = own1 + mass2 * (reach + 2 * lever * cosine) + inertia + inertia
            d2 = mass2 * (centre2**2 + lever * cosine) + inertia
            phi2 = weight2 * cos(angle1 + angle2 - pi / 2)
            phi1 = (
                -coupling * power(omega2, 2.0) * sine
                - 2 * coupling * omega2 * omega1 * sine
                + weight1 * cos(angle1 - pi / 2)
                + phi2
            )
            drive = torque + d2 / d1 * phi1 - coupling * power(omega1, 2.0) * sine - phi2
            angular2 = drive / (own2 - power(d2, 2.0) / d1)
            return omega1, omega2, -(d2 * angular2 + phi1) / d1, angular2

        def euler_step(state: State, time: float, rate: State) -> State:
            (a, b, c, d), (da, db, dc, dd) = state, rate
            return a + time * da, b + time * db, c + time * dc, d + time * dd

        def wrapped(angle: Value) -> Value:
            # A turn at a time: a remainder would round differently.
            while maths.any(beyond := abs(angle) > pi):
                angle = where(beyond, angle - where(angle > 0, tau, -tau), angle)
            return angle

        def step(state: State, action: Value) -> tuple[State, Value, Value]:
            torque = torque_of(action)
            k1 = derivatives(state, torque)
            k2 = derivatives(euler_step(state, dt / 2, k1), torque)
            k3 = derivatives(euler_step(state, dt / 2, k2), torque)
            k4 = derivatives(euler_step(state, dt, k3), torque)
            total = [a + 2 * b + 2 * c + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)]
            angle1, angle2, omega1, omega2 = euler_step(state, dt / 6, total)
            angle1, angle2 = wrapped(angle1), wrapped(angle2)
            omega1 = clip(omega1, -max_omega1, max_omega1)
            omega2 = clip(omega2, -max_omega2, max_omega2)
            raised = -cos(angle1) - cos(angle2 + angle1) > 1.0
            return (angle1, angle2, omega1, omega2), raised - 1.0, raised

        self.step = step
        self.observe = lambda s: (cos(s[0]), sin(s[0]), cos(s[1]), sin(s[1]), s[2], s[3])

    def draw_starts(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        return generator.uniform(-0.1, 0.1, (n, 4)).astype(np.float32)

    def complete_starts(self, starts: NDArray[Any]) -> NDArray[Any]:
        # A start is float32, and so is the trigonometry of its observation.
        angle1, angle2, omega1, omega2 = state = starts.T.copy()
        obs = np.cos(angle1), np.sin(angle1), np.cos(angle2), np.sin(angle2), omega1, omega2
        return np.array([*state, *obs], np.float64).T

    def copy_state_to(self, state: NDArray[np.float64], env: Any, fresh: bool) -> None:
        env.state = state.astype(np.float32) if fresh else state
