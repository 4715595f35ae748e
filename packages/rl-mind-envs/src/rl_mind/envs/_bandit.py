"""The k-armed bandit, alone and for many runs at once."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode
from numpy.typing import ArrayLike

from rl_mind.batched._base import Array, BatchedEnv, Flags, Rewards
from rl_mind.batched._draws import Draws, Rows
from rl_mind.batched._infos import Arrays
from rl_mind.batched._inputs import checked_int, plain_request
from rl_mind.envs._checks import checked_float, number_array, refuse_rendering

ENTRY_POINT = "rl_mind.envs:BanditEnv"


class BanditEnv(gym.Env[Any, Any]):
    """Sutton and Barto's testbed (id `Bandit-v0`). An episode is one problem, and never ends.

    Action: `Discrete(k)`, the arm to pull.
    Observation: always 0.
    Reward: normal around the arm's mean, with a standard deviation of 1.
    Info: `means` `[k]`, the arms' true means, from which the last reward was drawn.

    Args:
        k: The number of arms.
        center: Each reset draws the means around this: a number, or one for each arm.
        spread: Their standard deviation. With 0, every episode starts from the same means.
        drift: The standard deviation of the step that every mean takes before each pull.
    """

    def __init__(
        self,
        k: int = 10,
        center: ArrayLike = 0.0,
        spread: float = 1.0,
        drift: float = 0.0,
        render_mode: None = None,
    ) -> None:
        refuse_rendering(render_mode)
        self.k = checked_int("k", k, 1)
        self.center = number_array("center", center).astype(np.float64)
        if self.center.shape not in ((), (self.k,)) or not np.isfinite(self.center).all():
            raise ValueError(f"center must be one finite number or k={k} of them, got {center!r}")
        self.spread = checked_float("spread", spread, (0, np.inf))
        self.drift = checked_float("drift", drift, (0, np.inf))
        self.observation_space, self.action_space = spaces.Discrete(1), spaces.Discrete(self.k)
        self.means: Array = np.zeros(self.k)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Draws a new problem."""
        super().reset(seed=seed)
        self.means = self._first_means(self.np_random)
        return 0, {"means": self.means.copy()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        """Pulls an arm."""
        if not self.action_space.contains(action):
            raise ValueError(f"action must be an integer from 0 to {self.k - 1}, got {action!r}")
        (noise,) = self._noise(self.np_random, 1)
        if self.drift:
            self.means = self.means + self.drift * noise[1:]
        return 0, float(self.means[action] + noise[0]), False, False, {"means": self.means.copy()}

    def _first_means(self, generator: np.random.Generator) -> Array:
        return self.center + self.spread * generator.standard_normal(self.k)

    def _noise(self, generator: np.random.Generator, n: int) -> Array:
        """For each of `n` steps: the reward's noise, then any drift of each arm."""
        return generator.standard_normal((n, 1 + self.k if self.drift else 1))


class BatchedBandit(BatchedEnv):
    """A `BanditEnv` in each row."""

    def __init__(self, env: BanditEnv, num_envs: int, mode: AutoresetMode, limit: int | None):
        super().__init__(env, num_envs, mode, limit, Draws(num_envs, env._noise))
        self._env = env
        self._means = self._pulled = np.zeros((num_envs, env.k))  # Now, and at the last step.

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> Array:
        self._means = self._means.copy()  # The last step's info must stay.
        for row in rows.tolist():
            self._means[row] = self._env._first_means(self.random_draws.generator(row))
        return np.zeros(len(rows), np.int64)

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        rows = np.delete(self._all_rows, waiting) if len(waiting) else self._all_rows
        noise, reward = self.random_draws.take(rows), np.zeros(self.num_envs)
        if self._env.drift:
            self._means[rows] += self._env.drift * noise[:, 1:]
        self._pulled = self._means
        reward[rows] = self._means[rows, actions[rows]] + noise[:, 0]
        return np.zeros(self.num_envs, np.int64), reward, self._no_flags.copy()

    def info_after_reset(self) -> Arrays:
        return {"means": self._means}

    def info_after_step(self) -> Arrays:
        return {"means": self._pulled}

    def get_state_arrays(self) -> Arrays:
        return {"means": self._means, "pulled": self._pulled}

    def set_state_arrays(self, state: Arrays) -> None:
        self._means, self._pulled = state["means"], state["pulled"]

    def copy_state_to(self, row: int, env: Any) -> None:
        env.means = self._means[row].copy()

    def _task_settings(self) -> dict[str, Any]:
        env = self._env
        return {"center": env.center.tolist(), "spread": env.spread, "drift": env.drift}


def make_simulator(
    spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: Mapping[str, Any]
) -> BatchedBandit | None:
    """Return a fast equal of `SyncVectorEnv` over `gymnasium.make(spec, **kwargs)`, or None."""
    if (request := plain_request(spec, kwargs)) is None or spec.entry_point != ENTRY_POINT:
        return None
    arguments, limit = request
    simulator = BatchedBandit(BanditEnv(**arguments), num_envs, autoreset_mode, limit)
    simulator.spec = spec
    return simulator
