"""The batched back end: a simulator from the `rl_mind.simulators` entry points."""

import copy
from collections.abc import Sequence
from typing import Any

from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate

from rl_mind.env._backend import Info, Outcome, Seeds, batch_rows
from rl_mind.env._recipe import Env


class Simulator:
    """Adapts a vector environment, and uses its optional faster or richer methods if present."""

    def __init__(self, simulator: VectorEnv[Any, Any, Any]) -> None:
        self._simulator = simulator
        self.single_observation_space = simulator.single_observation_space
        self.single_action_space = simulator.single_action_space
        self.metadata = simulator.metadata
        self.render_mode = simulator.render_mode
        self._info: Info = {}
        self.advance = getattr(simulator, "advance", self._advance_by_step)

    def reset(self, *, seed: Seeds, options: Info | None) -> tuple[Any, Info]:
        seeds: Any = list(seed)
        obs, self._info = self._simulator.reset(seed=seeds, options=copy.copy(options))
        return copy.deepcopy(obs), self._info

    def last_info(self) -> Info:
        info: Info = getattr(self._simulator, "last_info", self._info.copy)()
        return info

    def state_dict(self) -> dict[str, Any]:
        return {"simulator": self._optional("state_dict")(), "copies": None}

    def load(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` gave under `"simulator"`."""
        self._optional("load_state_dict")(state)

    def hand_over(self, envs: Sequence[Env]) -> list[bool]:
        """Put each copy's state into a new, real environment; tell which ones await a reset."""
        return [bool(waiting) for waiting in self._optional("hand_over")(envs)]

    def last_rows(self) -> list[Any] | None:
        """Each copy's last observation, if the simulator can tell."""
        if not hasattr(self._simulator, "last_obs"):
            return None
        return list(iterate(self._simulator.observation_space, self._simulator.last_obs()))

    def can_save(self) -> bool:
        return hasattr(self._simulator, "state_dict")

    def close(self) -> None:
        self._simulator.close()

    def _optional(self, method: str) -> Any:
        if not hasattr(self._simulator, method):
            raise NotImplementedError(
                f"the vector environment {type(self._simulator).__name__} has no {method}(). "
                'Build the VecEnv with backend="sync", and leave its gym_env as it is.'
            )
        return getattr(self._simulator, method)

    def _advance_by_step(self, actions: Any) -> Outcome:
        *outputs, self._info = self._simulator.step(copy.deepcopy(actions))
        obs, reward, terminated, truncated = copy.deepcopy(outputs)
        rows = list(iterate(self._simulator.observation_space, obs))
        for index, ended in enumerate(self._info.get("_final_obs", ())):
            if ended:
                rows[index] = self._info["final_obs"][index]
        return obs, batch_rows(self.single_observation_space, rows), reward, terminated, truncated
