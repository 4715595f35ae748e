"""The back end that steps someone else's vector environment, given to `VecEnv.from_vector`."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray
from torch.utils._pytree import tree_map

from rl_mind._shared_core import StateDict
from rl_mind.env._backends import _vendors
from rl_mind.env._backends._layout import batch_rows, merge_infos, snapshot, split_info
from rl_mind.env._backends._protocol import BackendName, Batch, Info, Outcome, Seeds
from rl_mind.env._backends._rewards import checked_step
from rl_mind.env._backends._simulator import all_final_observations
from rl_mind.env._recipe import GymVectorEnv, Recipe

_NEXT_STEP_REMEDY = "Build it with next-step resets."


class Native:
    """With `same_step_reset`, it resets the sub-environments that end, unless `envs` does."""

    name: BackendName = "native"
    _lives: _vendors.Lives | None = None

    def __init__(self, envs: GymVectorEnv, same_step_reset: bool) -> None:
        self._envs, self._lives = _vendors.with_lives(envs)
        self.single_observation_space = envs.single_observation_space
        self.single_action_space = envs.single_action_space
        self._batched_space = batch_space(envs.single_observation_space, envs.num_envs)
        self.metadata, self.render_mode = dict(envs.metadata), envs.render_mode
        self._resets_itself = _vendors.reset_mode(envs) is AutoresetMode.SAME_STEP
        self._same_step = same_step_reset
        self._info: Any = {}
        self._endings: dict[int, tuple[object, Info]] = {}  # What our own resets have replaced.
        self._steps = 0

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Batch, Info]:
        if options and "reset_mask" in options:
            raise ValueError(
                "a VecEnv made by from_vector resets all environments: leave out reset_mask"
            )
        old, self._envs = self._envs, _vendors.with_seeds(self._envs, seed)
        if old is not self._envs:
            old.close()
        given = _vendors.seed_argument(self._envs, seed)
        obs, self._info = self._envs.reset(seed=given, options=options)
        if self._lives:
            self._lives.start(self._info)
        self._endings = {}
        return snapshot(obs), self._info

    def advance(self, actions: Batch) -> Outcome:
        given, *outputs, self._info = checked_step(self._envs, snapshot(actions))
        obs, next_obs, reward = snapshot(given), snapshot(given), np.array(outputs[0], np.float64)
        terminated, truncated = np.array(outputs[1], bool), np.array(outputs[2], bool)
        self._endings, self._steps = {}, self._steps + len(reward)
        ended = terminated | truncated
        if self._lives:
            lost = self._lives.goes_on(terminated & ~truncated, self._info)
            self._note_lost_lives(lost & self._same_step, obs)
            ended &= ~lost
        if self._same_step and ended.any():
            if self._resets_itself:
                finals = all_final_observations(self._envs, self._info, ended, _NEXT_STEP_REMEDY)
                next_obs = self._replaced(next_obs, finals)
            else:
                obs = self._replaced(obs, self._reset_ended(ended, next_obs, actions))
        return obs, next_obs, reward, terminated, truncated

    def last_info(self) -> Info:
        info: Info = merge_infos(self._info) if isinstance(self._info, list) else self._info
        if not self._endings:
            return info
        infos = split_info(info, self._envs.num_envs)
        for index, (final_obs, first_info) in self._endings.items():
            infos[index] = {"final_obs": final_obs, "final_info": infos[index]} | first_info
        return merge_infos(infos)

    def state_dict(self) -> StateDict:
        if self._can_be_saved():
            return {"native": self._method("state_dict")()}
        # Later seeds, so that a resumed run does not play its first episodes again.
        return {"native": None, "seed_shift": self._steps}

    def load(self, state: StateDict | None) -> bool:
        """Restore what `state_dict` gave under `"native"`, and say if that was possible."""
        self._endings, self._steps = {}, 0
        if is_exact := state is not None and self._can_be_saved():
            self._method("load_state_dict")(state)
        return is_exact

    def new_copies(self, recipe: Recipe) -> NoReturn:
        raise ValueError(
            "this state was not saved from a VecEnv made by from_vector: build one as it was"
        )

    def call(self, name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> list[Any]:
        return list(self._method("call")(name, *args, **kwargs))

    def set_attr(self, name: str, values: Sequence[object]) -> None:
        self._method("set_attr")(name, values)

    def close(self) -> None:
        self._envs.close()

    def _can_be_saved(self) -> bool:
        return hasattr(self._envs, "state_dict") and hasattr(self._envs, "load_state_dict")

    def _method(self, name: str) -> Any:
        return getattr(self._envs if hasattr(self._envs, name) else self._envs.unwrapped, name)

    def _note_lost_lives(self, lost: NDArray[np.bool_], obs: Batch) -> None:
        """There the next episode begins with the observation and the info that end this one."""
        for index in np.flatnonzero(lost).tolist():
            info = split_info(self._info, len(lost))[index]
            info.pop("final_obs", None)  # It is stale, since nothing was reset.
            self._endings[index] = snapshot(obs[index]), info

    def _reset_ended(
        self, ended: NDArray[np.bool_], reached: Batch, actions: Batch
    ) -> dict[int, object]:
        """By environment, the first observations of the new episodes."""
        self._info = snapshot(self._info)  # The reset may reuse its memory.
        copies: Sequence[int] = range(len(ended))
        if _vendors.is_a(self._envs, "EnvPoolMixin"):
            # Its own next-step reset, for those alone. Unlike `reset`, that keeps the lives.
            pool: Any = self._envs
            ignored = tree_map(lambda part: part[ended], actions)
            obs, *_, info = pool.step(ignored, np.flatnonzero(ended).astype(np.int32))
            copies = info["env_id"].tolist()
        else:
            obs, info = self._envs.reset(options={"reset_mask": ended.copy()})
        firsts = zip(copies, self._rows(obs), split_info(info, len(copies)), strict=True)
        finals, found = self._rows(reached), {}
        for index, first, first_info in firsts:
            if ended[index]:
                found[index], self._endings[index] = first, (snapshot(finals[index]), first_info)
        return found

    def _replaced(self, batch: Batch, rows: Mapping[int, object]) -> Batch:
        merged = [rows.get(index, row) for index, row in enumerate(self._rows(batch))]
        return batch_rows(self.single_observation_space, merged)

    def _rows(self, batch: Batch) -> list[object]:
        return list(iterate(self._batched_space, batch))
