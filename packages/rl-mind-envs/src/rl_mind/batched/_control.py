"""Runs a task's `Physics` on a few environments as floats, or on many as arrays."""

from abc import abstractmethod
from itertools import chain
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from rl_mind.batched._base import Array, BatchedEnv, Flags, Rewards
from rl_mind.batched._draws import Draws, Rows
from rl_mind.batched._infos import Arrays
from rl_mind.batched._physics import Physics, State

# Ready-made dtypes spare NumPy a look-up at each call.
_FLOAT32, _FLOAT64, _BOOL = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.bool_)


class ControlEnv(BatchedEnv):
    """What the two ways of running a `Physics` share."""

    def __init__(
        self, physics: Physics, num_envs: int, mode: AutoresetMode, max_episode_steps: int | None
    ) -> None:
        draws = Draws(num_envs, physics.draw, block=64)
        super().__init__(physics.env, num_envs, mode, max_episode_steps, draws)
        self._physics = physics
        self._obs_dim: int = physics.env.observation_space.shape[0]
        self._obs_shape = (self.num_envs, self._obs_dim)
        self._state_dim: int = physics.draw(np.random.default_rng(0), 1).shape[1]
        if physics.observe:
            self._state_dim -= self._obs_dim
        reward = physics.fixed_reward
        self._fixed_rewards = None if reward is None else np.full(self.num_envs, reward)
        self.set_state_arrays({"state": np.zeros((self.num_envs, self._state_dim))})

    def check_reset_options(self, options: dict[str, Any]) -> None:
        self._real_start(np.random.default_rng(0), options)

    def _real_start(self, generator: np.random.Generator, options: dict[str, Any]) -> Array:
        """Lets the real environment read reset options, so that they mean just the same."""
        env = self._physics.env
        env.np_random = generator
        env.reset(options=options)
        start: Array = self._physics.complete_starts(env.state[None])[0]
        return start

    def copy_state_to(self, row: int, env: Any) -> None:
        self._physics.copy_state_to(self._state_of(row), env, fresh=self._began[row] == self._clock)

    @abstractmethod
    def _state_of(self, row: int) -> Array:
        """One environment's state, as a new array."""

    def get_state_arrays(self) -> Arrays:
        return {"state": np.array([self._state_of(row) for row in range(self.num_envs)])}

    def checkpoint_settings(self) -> dict[str, Any]:
        return super().checkpoint_settings() | {"simulator": type(self._physics).__name__}

    def _task_settings(self) -> dict[str, Any]:
        return self._physics.settings()


class FloatControlEnv(ControlEnv):
    """A loop over Python floats: with few environments, NumPy's cost per call would dominate."""

    _states: list[State]

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> ArrayLike:
        obs = []
        for row in rows.tolist():
            if options is None:
                start = self.random_draws.take_one(row)
            else:
                start = self._real_start(self.random_draws.generator(row), options).tolist()
            self._states[row] = start[: self._state_dim]
            obs.append(start[-self._obs_dim :])
        return obs

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        physics = self._physics
        results = map(physics.step, self._states, physics.controls(actions))
        states, rewards, terminated = zip(*results)  # noqa: B905 (a keyword slows the call)
        self._states = list(states)
        seen = states if physics.observe is None else map(physics.observe, states)
        # Between two calls of an actor the processor's caches are cold, and each further kind of
        # NumPy call costs several microseconds: so these are all `fromiter` and `copy`.
        n, fixed = self.num_envs, self._fixed_rewards
        obs = np.fromiter(chain.from_iterable(seen), _FLOAT32, n * self._obs_dim)
        return (
            obs.reshape(self._obs_shape),
            np.fromiter(rewards, _FLOAT64, n) if fixed is None else fixed.copy(),
            np.fromiter(terminated, _BOOL, n) if True in terminated else self._no_flags.copy(),
        )

    def _state_of(self, row: int) -> Array:
        return np.array(self._states[row])

    def set_state_arrays(self, state: Arrays) -> None:
        self._states = state["state"].tolist()


class ArrayControlEnv(ControlEnv):
    """One NumPy call per operation for all environments."""

    _states: State  # A `[B]` array per component.

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> ArrayLike:
        if options is None:
            starts = self.random_draws.take(rows)
        else:
            generators = map(self.random_draws.generator, rows.tolist())
            starts = np.array([self._real_start(generator, options) for generator in generators])
        for index, component in enumerate(self._states):
            component[rows] = starts[:, index]
        return starts[:, -self._obs_dim :]

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        physics = self._physics
        state, reward, terminated = physics.step(self._states, physics.controls(actions))
        self._states = state
        obs = np.empty(self._obs_shape, _FLOAT32)
        for index, component in enumerate(physics.observe(state) if physics.observe else state):
            obs[:, index] = component
        if self._fixed_rewards is not None:
            reward = self._fixed_rewards.copy()
        if terminated is False:
            terminated = self._no_flags.copy()
        return obs, reward, terminated

    def _state_of(self, row: int) -> Array:
        return np.array([component[row] for component in self._states])

    def set_state_arrays(self, state: Arrays) -> None:
        self._states = tuple(state["state"].T.copy())
