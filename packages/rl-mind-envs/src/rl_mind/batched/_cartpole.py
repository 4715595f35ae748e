"""A pole hinged on a cart (Barto, Sutton and Anderson, 1983), by Euler's method."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.batched._maths import Maths, Value
from rl_mind.batched._physics import Physics, State


class CartPole(Physics):
    """State: position, speed, angle, angular velocity."""

    arrays_from = 20

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        # Closures read constants faster than methods read attributes.
        sin, cos = maths.sin, maths.cos
        fixed = maths.constant
        gravity, length, dt, four_thirds = map(fixed, (env.gravity, env.length, env.tau, 4 / 3))
        mass, pole_mass, moment = map(fixed, (env.total_mass, env.masspole, env.polemass_length))
        max_position, max_angle = fixed(env.x_threshold), fixed(env.theta_threshold_radians)
        force_of = self._force_function()
        self.fixed_reward = None if env._sutton_barto_reward else 1.0
        penalised = self.fixed_reward is None

        def step(state: State, action: Value) -> tuple[State, Value, Value]:
            position, speed, angle, omega = state
            sine, cosine = sin(angle), cos(angle)
            push = (force_of(action) + moment * (omega * omega) * sine) / mass
            angular = (gravity * sine - cosine * push) / (
                length * (four_thirds - pole_mass * (cosine * cosine) / mass)
            )
            linear = push - moment * angular * cosine / mass
            position = position + dt * speed
            angle = angle + dt * omega
            failed = (abs(position) > max_position) | (abs(angle) > max_angle)
            state = position, speed + dt * linear, angle, omega + dt * angular
            return state, 0.0 - failed if penalised else 1.0, failed

        self.step = step

    def settings(self) -> dict[str, float]:
        return {"sutton_barto_reward": self.fixed_reward is None}

    def draw_starts(self, generator: np.random.Generator, n: int) -> NDArray[Any]:
        return generator.uniform(-0.05, 0.05, (n, 4))

    def _force_function(self) -> Callable[[Value], Value]:
        return self.maths.lookup([-self.env.force_mag, self.env.force_mag])

    def copy_state_to(self, state: NDArray[np.float64], env: Any, fresh: bool) -> None:
        env.state = state
        failed = abs(state[0]) > env.x_threshold or abs(state[2]) > env.theta_threshold_radians
        env.steps_beyond_terminated = 0 if failed and not fresh else None


class ContinuousCartPole(CartPole):
    """The action is a fraction of the full force."""

    def __init__(self, env: Any, maths: Maths) -> None:
        super().__init__(env, maths)
        self.fixed_reward = 1.0

    def _force_function(self) -> Callable[[Value], Value]:
        clip, full_force = self.maths.clip, self.env.force_mag
        return lambda fraction: full_force * clip(fraction, -1.0, 1.0)
