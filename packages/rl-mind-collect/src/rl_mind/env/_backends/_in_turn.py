"""How the sync back end steps: real Gymnasium environments, one after another, in this process."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.vector.utils import iterate

from rl_mind.env._backends._layout import batch_rows, merge_infos, snapshot, split_reset_mask
from rl_mind.env._backends._protocol import Batch, Info, Outcome, Seeds
from rl_mind.env._backends._rewards import one_reward
from rl_mind.env._recipe import Env


class AutoResetEnv:
    """One environment, which starts a new episode when one ends.

    After `reset` or `step`, `obs`, `next_obs` and `info` hold the outcome.
    """

    def __init__(self, env: Env, same_step_reset: bool) -> None:
        self.env = env
        self.same_step_reset = same_step_reset
        self.awaiting_reset = False
        self.obs: Any = None
        self.next_obs: Any = None
        self.info: Info = {}

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        obs, self.info = self.env.reset(seed=seed, options=options)
        self.obs = self.next_obs = snapshot(obs)
        self.awaiting_reset = False

    def step(self, action: object) -> tuple[float, bool, bool]:
        """Take an `action` that nobody else changes; return the reward and the two flags."""
        if self.awaiting_reset:
            self.reset()
            return 0.0, False, False
        reward, terminated, truncated = self._step_env(action)
        if (terminated or truncated) and self.same_step_reset:
            ending = {"final_obs": self.obs, "final_info": copy.copy(self.info)}
            self.reset()
            self.next_obs, self.info = ending["final_obs"], ending | self.info
        else:
            self.awaiting_reset = terminated or truncated
        return reward, terminated, truncated

    def _step_env(self, action: object) -> tuple[float, bool, bool]:
        # Gymnasium's own step. A `snapshot` is a copy, since an environment may reuse its arrays.
        obs, reward, terminated, truncated, self.info = self.env.step(snapshot(action))
        self.obs = self.next_obs = snapshot(obs)
        return one_reward(reward), bool(terminated), bool(truncated)


class InTurn:
    """Steps each of `envs`. Its subclass builds them, and notes their actions for checkpoints."""

    envs: list[Env]
    single_observation_space: Space[Any]
    _action_space: Space[Any]  # That of a whole batch.
    _copies: Sequence[AutoResetEnv]  # One around each of `envs`.
    _indices: range  # Their numbers in the `VecEnv`, of which a worker process has only a share.
    _on_copy: Callable[[int], None] | None  # Lets a worker say which of them is running.
    _inherited_info: Info | None  # A simulator's last info, just after it has handed over to us.

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Batch, Info]:
        options, mask = split_reset_mask(options, len(self.envs))
        return self.reset_some(seed, options, mask), self.last_info()

    def reset_some(self, seeds: Seeds, options: Info | None, mask: Sequence[bool]) -> Batch:
        """Reset the environments where `mask` is true, and return the observations of all."""
        self._prepare_move()
        for index, env, seed, chosen in zip(self._indices, self._copies, seeds, mask, strict=True):
            env.info = {}
            if chosen:
                self._run(index, env.reset, seed, options)
        return batch_rows(self.single_observation_space, [env.obs for env in self._copies])

    def advance(self, actions: Batch) -> Outcome:
        """Give each environment its row of `actions`, and join what they answer into batches."""
        self._prepare_move()
        rows = iterate(self._action_space, snapshot(actions))
        outcomes = []
        for index, env, action in zip(self._indices, self._copies, rows, strict=True):
            outcomes.append(self._run(index, env.step, action))
        reward, terminated, truncated = zip(*outcomes, strict=True)
        space = self.single_observation_space
        obs = batch_rows(space, [env.obs for env in self._copies])
        if any(terminated) or any(truncated):
            next_obs = batch_rows(space, [env.next_obs for env in self._copies])
        else:
            next_obs = snapshot(obs)
        return obs, next_obs, np.array(reward), np.array(terminated), np.array(truncated)

    def infos(self) -> list[Info]:
        return [env.info for env in self._copies]

    def last_info(self) -> Info:
        return self._inherited_info or merge_infos(self.infos())

    def _prepare_move(self) -> None:
        self._inherited_info = None
        for own, env in zip(self._copies, self.envs, strict=True):
            own.env = env  # Users may have wrapped it: `gym_env.envs[i] = Wrapper(...)`.

    def _run(self, index: int, method: Callable[..., Any], *arguments: Any) -> Any:
        """`method(*arguments)`, with any error traced to the environment `index`."""
        if self._on_copy is not None:
            self._on_copy(index)
        try:
            return method(*arguments)
        except Exception as error:
            error.add_note(f"Raised by sub-environment {index}.")
            raise
