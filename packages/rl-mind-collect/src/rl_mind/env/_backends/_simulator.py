"""The batched back end: a simulator from the `rl_mind.simulators` entry points."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate
from numpy.typing import NDArray

from rl_mind._shared_core import StateDict
from rl_mind.env._backends._layout import batch_rows
from rl_mind.env._backends._protocol import BackendName, Batch, Info, Outcome, Seeds
from rl_mind.env._backends._rewards import checked_step
from rl_mind.env._backends._sync import SyncCopies
from rl_mind.env._recipe import Recipe


class Simulator:
    """Adapts a vector environment, and uses its optional faster or richer methods if present."""

    name: BackendName = "batched"

    def __init__(self, simulator: VectorEnv[Any, Any, Any]) -> None:
        self._simulator = simulator
        self.single_observation_space = simulator.single_observation_space
        self.single_action_space = simulator.single_action_space
        self.metadata = simulator.metadata
        self.render_mode = simulator.render_mode
        self._info: Info = {}
        self.advance = getattr(simulator, "advance", self._advance_by_step)

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Batch, Info]:
        seeds: Any = list(seed)
        obs, self._info = self._simulator.reset(seed=seeds, options=copy.copy(options))
        return copy.deepcopy(obs), self._info

    def last_info(self) -> Info:
        info: Info = getattr(self._simulator, "last_info", self._info.copy)()
        return info

    def state_dict(self) -> StateDict:
        return {"simulator": self._optional("state_dict")(), "copies": None}

    def load(self, state: StateDict) -> None:
        """Restore what `state_dict` gave under `"simulator"`."""
        self._optional("load_state_dict")(state)

    def real_copies(self, recipe: Recipe, *, started: bool) -> SyncCopies:
        hand_over, simulator = self._optional("hand_over"), self._simulator
        copies = self.new_copies(recipe)
        awaiting_reset = hand_over(copies.envs)
        obs: Iterable[object] = ()
        if started and hasattr(simulator, "last_obs"):
            obs = iterate(simulator.observation_space, simulator.last_obs())
        state = simulator.state_dict() if hasattr(simulator, "state_dict") else None
        copies.take_over(awaiting_reset, obs, self.last_info() if started else None, state)
        return copies

    def new_copies(self, recipe: Recipe) -> SyncCopies:
        return SyncCopies(recipe, range(self._simulator.num_envs))

    def close(self) -> None:
        self._simulator.close()

    def _optional(self, method: str) -> Any:
        if not hasattr(self._simulator, method):
            raise NotImplementedError(
                f"the vector environment {type(self._simulator).__name__} has no {method}(). "
                'Build the VecEnv with backend="sync", and leave its gym_env as it is.'
            )
        return getattr(self._simulator, method)

    def _advance_by_step(self, actions: Batch) -> Outcome:
        *outputs, self._info = checked_step(self._simulator, copy.deepcopy(actions))
        obs = copy.deepcopy(outputs[0])
        reward, terminated, truncated = map(np.array, outputs[1:])
        rows = list(iterate(self._simulator.observation_space, obs))
        ended = np.logical_or(terminated, truncated)
        for index, final in final_observations(self._info, ended).items():
            rows[index] = final
        return obs, batch_rows(self.single_observation_space, rows), reward, terminated, truncated


def final_observations(info: Info | list[Info], ended: NDArray[np.bool_]) -> dict[int, object]:
    """By environment, the last observations that a same-step reset has moved into `info`."""
    if isinstance(info, list):  # From `DictInfoToList`.
        return {index: own["final_obs"] for index, own in enumerate(info) if "final_obs" in own}
    if "final_obs" not in info:
        return {}
    mask = info.get("_final_obs", ended)  # ale-py gives none.
    return {index: info["final_obs"][index] for index in np.flatnonzero(mask).tolist()}


def all_final_observations(
    envs: object, info: Info | list[Info], ended: NDArray[np.bool_], remedy: str
) -> dict[int, object]:
    """As `final_observations`, but it is an error if `envs` has left one out."""
    finals = final_observations(info, ended)
    if missing := [index for index in np.flatnonzero(ended).tolist() if index not in finals]:
        raise RuntimeError(
            f'{envs} ended the sub-environments {missing} with no info["final_obs"], so their '
            f"next_obs is unknown. {remedy}"
        )
    return finals
