"""One simulator for Gymnasium's toy-text tasks, driven by their own transition tables."""

import hashlib
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rl_mind.batched._base import Array, BatchedEnv, Flags, Rewards
from rl_mind.batched._draws import Rows
from rl_mind.batched._infos import Arrays


class TabularEnv(BatchedEnv):
    """Follows `env.P[state][action]`, a list of `(probability, next state, reward, terminated)`.

    Every step and every reset takes one draw, even where there is a single outcome.
    """

    def __init__(
        self, env: Any, num_envs: int, mode: AutoresetMode, max_episode_steps: int | None
    ) -> None:
        super().__init__(env, num_envs, mode, max_episode_steps)
        self._task = type(env).__name__
        n_states, self._n_actions = int(env.observation_space.n), int(env.action_space.n)
        choices = [env.P[s][a] for s in range(n_states) for a in range(self._n_actions)]
        self._width = width = max(map(len, choices))
        impossible = (0.0, 0, 0, False)
        # An outcome's index is `(state * n_actions + action) * width + rank`.
        table = np.array([[*one, *[impossible] * (width - len(one))] for one in choices], float)
        self._thresholds = table[..., 0].cumsum(axis=1)
        self._probability, targets, self._reward, ends = table.reshape(-1, 4).T.copy()
        self._target, self._ends = targets.astype(np.int64), ends.astype(np.bool_)
        self._start_thresholds = np.cumsum(env.initial_state_distrib)

        _, info = env.reset(seed=0)
        self._start_probability = np.full(self.num_envs, info["prob"])
        self._by_state: Arrays = {}
        if "action_mask" in info:
            self._by_state["action_mask"] = np.array([*map(env.action_mask, range(n_states))])
        self._states = np.zeros(self.num_envs, np.int64)
        self._outcomes = np.zeros(self.num_envs, np.int64)

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> Array:
        passed = self._start_thresholds.searchsorted(self.random_draws.take(rows), side="right")
        # Like Gymnasium, take the first state if rounding leaves the draw above every threshold.
        self._states[rows] = starts = passed % len(self._start_thresholds)
        return starts

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        draws = self._draws_except(waiting)
        outcomes = self._states * self._n_actions + actions
        if self._width > 1:
            ranks = (self._thresholds.take(outcomes, axis=0) > draws[:, None]).argmax(axis=1)
            outcomes = outcomes * self._width + ranks
        self._outcomes = outcomes
        self._states = self._target.take(outcomes)
        return self._states.copy(), self._reward.take(outcomes), self._ends.take(outcomes)

    def info_after_reset(self) -> Arrays:
        return self._info(self._start_probability, self._states)

    def info_after_step(self) -> Arrays:
        return self._info(self._probability[self._outcomes], self._target[self._outcomes])

    def _info(self, probability: Array, states: Array) -> Arrays:
        return {"prob": probability, **{key: of[states] for key, of in self._by_state.items()}}

    def copy_state_to(self, row: int, env: Any) -> None:
        env.s = int(self._states[row])
        if self._began[row] != self._clock:
            env.lastaction = self._outcomes[row] // self._width % self._n_actions

    def get_state_arrays(self) -> Arrays:
        return {"states": self._states, "outcomes": self._outcomes}

    def set_state_arrays(self, state: Arrays) -> None:
        self._states, self._outcomes = state["states"], state["outcomes"]

    def checkpoint_settings(self) -> dict[str, Any]:
        return super().checkpoint_settings() | {
            "simulator": self._task,
            "outcomes": len(self._target),
        }

    def _task_settings(self) -> dict[str, Any]:
        tables = self._probability, self._target, self._reward, self._ends, self._start_thresholds
        # Adding 0.0 turns -0.0 into 0.0.
        digest = hashlib.sha256((np.concatenate(tables) + 0.0).tobytes()).hexdigest()
        return {"map, moves and rewards": digest[:16]}
