"""Tasks whose state is one array. Their rules, written once, step one environment or many."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv

from rl_mind.batched import BatchedEnv, Draws
from rl_mind.batched._base import Array, Flags, Rewards
from rl_mind.batched._draws import Rows
from rl_mind.batched._infos import Arrays
from rl_mind.batched._inputs import checked_actions, plain_request
from rl_mind.envs._time_limit import TimeLimitAwareEnv


class ArrayTask(TimeLimitAwareEnv[Any], ABC):
    """One environment, which follows its rules as a batch of one."""

    max_steps: int
    _state: Array | None = None  # `[1, ...]`, while an episode lasts.
    _steps = 0

    @abstractmethod
    def _starts(self, generator: np.random.Generator, n: int) -> Array:
        """The first states `[n, ...]`, as `n` calls for one each would draw them."""

    @abstractmethod
    def _move(self, states: Array, actions: Array) -> tuple[Array, Rewards, Flags, Flags]:
        """New states `[B, ...]`, and rewards, terminations and successes `[B]`."""

    def _observe(self, states: Array) -> Any:
        return states.copy()

    def _batch(self, num_envs: int, mode: AutoresetMode | str) -> VectorEnv[Any, Any, Any]:
        return BatchedTask(self, num_envs, mode)

    def _on_time_limit(self, max_episode_steps: int) -> None:
        self.max_steps = max_episode_steps

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Draws a new start. There are no options."""
        super().reset(seed=seed)
        self._state, self._steps = self._starts(self.np_random, 1), 0
        return self._observe(self._state[0]), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Takes one action. `info["is_success"]` says whether it has solved the task."""
        if self._state is None:
            raise ResetNeeded("Call reset() before the first step, and after an episode's end.")
        actions = checked_actions([action], self.action_space, 1)
        state, rewards, ended, solved = self._move(self._state, actions)
        reward, terminated, success = rewards.item(), ended.item(), solved.item()
        self._state, self._steps = None if terminated else state, self._steps + 1
        truncated = self._steps >= self.max_steps
        return self._observe(state[0]), reward, terminated, truncated, {"is_success": success}


class BatchedTask(BatchedEnv):
    """Many environments like `task`. Its observations are their states."""

    def __init__(self, task: ArrayTask, num_envs: int, mode: AutoresetMode | str) -> None:
        # A short block, since a group of episodes takes one start from each seed.
        super().__init__(task, num_envs, mode, task.max_steps, Draws(num_envs, task._starts, 16))
        self._task, self._solved = task, self._no_flags.copy()
        self._states = task._starts(np.random.default_rng(0), self.num_envs)
        self._last = (False, self._states.copy(), *self._last[2:])

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> Array:
        self._states[rows] = starts = self.random_draws.take(rows)
        return starts

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        self._states, reward, terminated, self._solved = self._task._move(self._states, actions)
        return self._states.copy(), reward, terminated

    def info_after_step(self) -> Arrays:
        return {"is_success": self._solved}

    def get_state_arrays(self) -> Arrays:
        return {"states": self._states, "solved": self._solved}

    def set_state_arrays(self, state: Arrays) -> None:
        self._states, self._solved = state["states"], state["solved"]

    def copy_state_to(self, row: int, env: Any) -> None:
        env._state, env._steps = self._states[[row]], self._clock - int(self._began[row])

    def _task_settings(self) -> dict[str, Any]:
        return {"task": type(self._task).__name__, "actions": str(self.single_action_space)}


def make_vec(
    task_class: Callable[..., ArrayTask],
    num_envs: int,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    max_episode_steps: int | None = None,
    **kwargs: Any,
) -> VectorEnv[Any, Any, Any]:
    """What `gymnasium.make_vec` calls, once `task_class` is given."""
    task = task_class(**kwargs)
    if max_episode_steps not in (None, -1):
        task._on_time_limit(max_episode_steps)
    return task._batch(num_envs, autoreset_mode)


def make_simulator(
    spec: EnvSpec, num_envs: int, autoreset_mode: AutoresetMode, kwargs: Mapping[str, Any]
) -> VectorEnv[Any, Any, Any] | None:
    """Return a fast equal of `SyncVectorEnv` over `gymnasium.make(spec, **kwargs)`, or None."""
    request = plain_request(spec, kwargs)
    if request is None or not str(spec.entry_point).startswith("rl_mind.envs:"):
        return None
    task_class: Any = load_env_creator(str(spec.entry_point))
    return make_vec(task_class, num_envs, autoreset_mode, request[1], **request[0])
