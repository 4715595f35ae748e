"""What all batched simulators share: resets, time limits, infos, saving and handing over."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from rl_mind.batched import _inputs
from rl_mind.batched._draws import Draws, Rows
from rl_mind.batched._infos import Arrays, final_info, merged_info
from rl_mind.batched._size import ENV_BYTES, checked_num_envs, observation_bytes

Array = NDArray[Any]
Flags = NDArray[np.bool_]
Rewards = NDArray[np.float64]

_NO_ROWS: Rows = np.zeros(0, np.intp)


def _index(rows: Rows) -> Rows | slice:
    """A slice for a single row, the usual case with few environments, as it indexes much faster."""
    return rows if len(rows) > 1 else slice(row := rows.item(), row + 1)


class BatchedEnv(VectorEnv[Array, Array, Array], ABC):
    """A vector environment that steps whole arrays, with `SyncVectorEnv`'s exact outputs.

    The one difference is in `info`, where Gymnasium may round a value to the dtype that another
    sub-environment gave.

    A subclass writes the rules in `reset_copies` and `step_copies`, takes its random numbers from
    `random_draws`, and exposes its state through `get_state_arrays`, `set_state_arrays` and
    `copy_state_to`. This class calls those hooks; a simulator's user calls `reset` and `step`.

    Args:
        single: One real environment, for its spaces and metadata.
        num_envs: The number of parallel environments, `B`.
        autoreset_mode: When an ended environment starts again, as in `SyncVectorEnv`.
        max_episode_steps: The time limit, as in `TimeLimit`; None for no limit.
        draws: The environments' random numbers; by default, one `random()` per draw.

    Attributes:
        random_draws: Those `Draws`, which `reset` seeds and `state_dict` saves.
    """

    def __init__(
        self,
        single: gym.Env[Any, Any],
        num_envs: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        max_episode_steps: int | None = None,
        draws: Draws | None = None,
    ) -> None:
        bytes_each = ENV_BYTES + observation_bytes(single.observation_space)
        self.num_envs = num_envs = checked_num_envs("num_envs", num_envs, bytes_each)
        if max_episode_steps is not None:
            max_episode_steps = _inputs.checked_int("max_episode_steps", max_episode_steps, 1)
        self.max_episode_steps = max_episode_steps
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**single.metadata, "autoreset_mode": self.autoreset_mode}
        self.single_observation_space = space = single.observation_space
        self.single_action_space = single.action_space
        self.observation_space = batch_space(space, num_envs)
        self.action_space = batch_space(single.action_space, num_envs)

        self.random_draws = draws or Draws(num_envs)
        self._all_rows: Rows = np.arange(num_envs)
        self._no_flags = np.zeros(num_envs, np.bool_)
        self._same_step = self.autoreset_mode is AutoresetMode.SAME_STEP
        self._has_reset = False
        # One clock and each episode's start time spare an array operation per step.
        self._clock = 0
        self._began = np.zeros(num_envs, np.int64)
        self._limit = max_episode_steps or math.inf
        self._no_timeout_before: float = 0
        self._waiting = _NO_ROWS  # Ended, and not started again yet.
        # The last call: whether it stepped, what it observed, who then started and what they saw.
        obs = np.zeros((num_envs, *(space.shape or ())), space.dtype)
        self._last: tuple[bool, Array, Rows, ArrayLike] = (False, obs, _NO_ROWS, obs[:0])

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "random_draws" not in state:  # A pickle of version 1.0.0.
            self.random_draws = vars(self).pop("_draws")

    @abstractmethod
    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> ArrayLike:
        """Begins an episode in some of the environments.

        Args:
            rows: The indices of those environments.
            options: The options of `reset`, without `reset_mask`. None if there are none, and on
                an automatic reset.

        Returns:
            Their first observations, `[len(rows), ...]`.
        """

    @abstractmethod
    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        """Steps every environment.

        Args:
            actions: `[B]` int64, or `[B, action_dim]` floats.
            waiting: The indices of the environments (often none) that are about to be reset
                instead. Their results are thrown away, and they must take no random draw.

        Returns:
            Three new arrays: observations `[B, ...]`, float64 rewards `[B]` and terminations `[B]`.
        """

    @abstractmethod
    def get_state_arrays(self) -> Arrays:
        """Everything that the subclass changes as it runs, as arrays by name; they may be views.

        Their names, shapes and dtypes are fixed from construction. The random generators and the
        step counts are saved without them.
        """

    @abstractmethod
    def set_state_arrays(self, state: Arrays) -> None:
        """Restores the state from new arrays laid out like those of `get_state_arrays`."""

    @abstractmethod
    def copy_state_to(self, row: int, env: Any) -> None:
        """Writes the state of sub-environment `row` into a real, unwrapped one, just reset."""

    def check_reset_options(self, options: dict[str, Any]) -> None:
        """Raises if `reset_copies` would refuse these options. It runs before anything changes."""

    def info_after_reset(self) -> Arrays:
        """What each environment's `reset` would give as info, `[B, ...]` per key."""
        return {}

    def info_after_step(self) -> Arrays:
        """What each environment's last `step` gave as info, `[B, ...]` per key.

        It is read after a same-step reset, so `reset_copies` must leave it as it is.
        """
        return {}

    def checkpoint_settings(self) -> dict[str, Any]:
        """Plain data that must agree between a saved state and the simulator that loads it."""
        return {
            "simulator": type(self).__name__,
            "num_envs": self.num_envs,
            "autoreset_mode": self.autoreset_mode.value,
            "max_episode_steps": self.max_episode_steps,
        }

    def _task_settings(self) -> dict[str, Any]:
        """As `checkpoint_settings`, for those that the states of version 1.0.0 lack."""
        return {}

    def reset(
        self, *, seed: _inputs.Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Starts all environments, or those in `options["reset_mask"]`, seeded from `seed` up."""
        seeds = _inputs.seed_per_env(seed, self.num_envs)
        options = dict(options or {})
        rows = self._all_rows
        if "reset_mask" in options:
            rows = _inputs.masked_rows(options.pop("reset_mask"), self.num_envs)
        if len(rows) < self.num_envs and not self._has_reset:
            raise ResetNeeded("The first reset must start every environment: leave out reset_mask.")
        if options:
            self.check_reset_options(options)
        for row in rows.tolist():
            self.random_draws.seed(row, seeds[row])
        obs = self._last_obs()
        obs[rows] = starts = self.reset_copies(rows, options or None)
        self._began[rows] = self._clock
        self._waiting = self._waiting[~self._mask(rows)[self._waiting]]
        self._has_reset = True
        self._last = (False, obs, rows, starts)
        return obs.copy(), self.last_info()

    def step(self, actions: ArrayLike) -> tuple[Array, Rewards, Flags, Flags, dict[str, Any]]:
        """Checks the actions and steps every environment."""
        checked = _inputs.checked_actions(actions, self.single_action_space, self.num_envs)
        if self.autoreset_mode is AutoresetMode.DISABLED and len(self._waiting):
            raise ResetNeeded(
                f"Environments {self._waiting.tolist()} have ended and auto-reset is disabled: "
                "call reset(options={'reset_mask': ended}) first."
            )
        obs, _, reward, terminated, truncated = self.advance(checked)
        return obs, reward, terminated, truncated, self.last_info()

    def advance(self, actions: Array) -> tuple[Array, Array, Rewards, Flags, Flags]:
        """`step` without the checks and the info, for callers that have checked the actions.

        Args:
            actions: `[B]` int64, or `[B, action_dim]` floats.

        Returns:
            Five new arrays: `obs`, `next_obs`, `reward`, `terminated`, `truncated`. `next_obs`
            is the final observation where a same-step reset happened, and `obs` elsewhere.
        """
        if not self._has_reset:
            raise ResetNeeded("Call reset() before the first step.")
        started = self._waiting
        moved, reward, terminated = self.step_copies(actions, started)
        self._clock = clock = self._clock + 1
        starts: ArrayLike = _NO_ROWS
        if len(started):
            starts, at = self.reset_copies(started, None), _index(started)
            moved[at], reward[at], terminated[at], self._began[at] = starts, 0.0, False, clock

        if clock < self._no_timeout_before:
            truncated = self._no_flags.copy()
            ended = terminated.nonzero()[0]
        else:
            truncated = self._began <= clock - self._limit
            ended = (terminated | truncated).nonzero()[0]
            self._no_timeout_before = int(self._began.min()) + self._limit

        obs = moved.copy()
        if not self._same_step:
            self._waiting = ended
        elif len(ended):
            started, starts, at = ended, self.reset_copies(ended, None), _index(ended)
            obs[at], self._began[at] = starts, clock
        self._last = (True, moved, started, starts)
        return obs, moved.copy(), reward, terminated, truncated

    def last_info(self) -> dict[str, Any]:
        """The info of the last `advance`, `step` or `reset`, built now."""
        stepped, moved, rows, _ = self._last
        started = self._mask(rows)
        move_info = self.info_after_step() if stepped else {}
        info = merged_info(self.info_after_reset() if len(rows) else {}, move_info, started)
        if stepped and self._same_step and len(rows):
            info.update(final_info(moved, move_info, started))
        return info

    def hand_over(self, envs: Sequence[gym.Env[Any, Any]]) -> Flags:
        """Puts each sub-environment's exact state into a real one, fresh from `gymnasium.make`.

        Before the first reset there is nothing to hand over, and `envs` are left alone.

        Returns:
            `[B]`: the environments that have ended and await their reset.
        """
        if len(envs) != self.num_envs:
            raise ValueError(f"envs must hold {self.num_envs} environments; got {len(envs)}.")
        for row, env in enumerate(envs if self._has_reset else ()):
            # Wrappers learn from this that an episode is running.
            env.reset(seed=self.random_draws.seed_of(row))
            position = self.random_draws.generator(row).bit_generator.state
            env.unwrapped.np_random.bit_generator.state = position
            elapsed = self._clock - int(self._began[row])
            env.set_wrapper_attr("_elapsed_steps", elapsed, force=False)  # That of `TimeLimit`.
            self.copy_state_to(row, env.unwrapped)
        return self._mask(self._waiting)

    def state_dict(self) -> dict[str, Any]:
        """The exact state, random generators included, as plain data."""
        return {
            "settings": self.checkpoint_settings(),
            "task": self._task_settings(),
            "has_reset": self._has_reset,
            "stepped": self._last[0],
            "episodes": copy.deepcopy(self._episodes()),
            "state": copy.deepcopy(self.get_state_arrays()),
            "generators": self.random_draws.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restores `state_dict()`. A state of another simulator raises and changes nothing."""
        try:
            if state["settings"] != (settings := self.checkpoint_settings()):
                raise ValueError(f"it was saved from {state['settings']}, not {settings}")
            if state.get("task", task := self._task_settings()) != task:
                raise ValueError(
                    f"it was saved from an environment with other arguments ({state['task']}, "
                    f"not {task}): build this one with the same"
                )
            has_reset, stepped = bool(state["has_reset"]), bool(state["stepped"])
            episodes = _inputs.matching_arrays(state["episodes"], self._episodes())
            own = _inputs.matching_arrays(state["state"], self.get_state_arrays())
            if has_reset and set(state["generators"]) != set(range(self.num_envs)):
                raise ValueError("it does not hold one generator per environment")
            self.random_draws.load_state_dict(state["generators"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(
                f"state must come from state_dict() of a simulator made like this one: {error!r}"
            ) from error
        self.set_state_arrays(own)
        self._has_reset = has_reset
        self._clock = self._no_timeout_before = 0
        self._began = -episodes["elapsed"]
        self._waiting = episodes["waiting"].nonzero()[0]
        started = episodes["started"].nonzero()[0]
        self._last = (stepped, episodes["moved"], started, episodes["obs"][started])

    def _episodes(self) -> Arrays:
        _, moved, started, _ = self._last
        return {
            "elapsed": self._clock - self._began,
            "waiting": self._mask(self._waiting),
            "started": self._mask(started),
            "moved": moved,
            "obs": self._last_obs(),
        }

    def last_obs(self) -> Array:
        """The observations that the last `advance`, `step` or `reset` gave, as a new array."""
        return self._last_obs()

    def _last_obs(self) -> Array:
        _, moved, started, starts = self._last
        obs = moved.copy()
        if len(started):
            obs[started] = starts
        return obs

    def _draws_except(self, waiting: Rows) -> Array:
        """`[B]`: each environment's next draw, but 0 for those that are waiting."""
        if not len(waiting):
            return self.random_draws.take(self._all_rows)
        moving, draws = (~self._mask(waiting)).nonzero()[0], np.zeros(self.num_envs)
        draws[moving] = self.random_draws.take(moving)
        return draws

    def _mask(self, rows: Rows) -> Flags:
        mask = self._no_flags.copy()
        mask[rows] = True
        return mask
