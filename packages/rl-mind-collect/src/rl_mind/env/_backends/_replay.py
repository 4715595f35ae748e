"""Restoring a real environment by replaying its episode.

Pickling loses the state of Box2D and MuJoCo. Instead we keep how the episode began and the actions
since, play them again in a new environment, and check that it ends up where the old one was. The
episode before is replayed too, or there would be nothing to check just after a reset.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rl_mind.env._backends._autoreset import AutoResetEnv
from rl_mind.env._backends._layout import snapshot
from rl_mind.env._backends._protocol import Info
from rl_mind.env._recipe import Env

# Bounds the memory that an endless episode takes. A longer one cannot be restored.
MAX_REPLAYED_STEPS = 200_000


class ReplayableEnv(AutoResetEnv):
    """Records its last two episodes as it goes."""

    def __init__(self, env: Env, same_step_reset: bool) -> None:
        super().__init__(env, same_step_reset)
        # The first reset matters too: some environments build their layout from its seed.
        self._first_start: dict[str, Any] | None = None
        self._previous: dict[str, Any] | None = None
        self._start: dict[str, Any] | None = None
        self._actions: list[Any] = []
        self._return = 0.0

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        generator = self._generator_state() if seed is None else None
        start = {"seed": seed, "generator": generator, "options": snapshot(options)}
        if self._start is not None and self._actions:
            self._previous = self._episode()
        super().reset(seed, options)
        self._first_start = self._first_start or start
        self._start, self._actions, self._return = start, [], 0.0

    def _step_env(self, action: object) -> tuple[float, bool, bool]:
        reward, terminated, truncated = super()._step_env(action)
        self._return += reward
        if len(self._actions) <= MAX_REPLAYED_STEPS:
            self._actions.append(action)
        return reward, terminated, truncated

    def state_dict(self) -> dict[str, Any]:
        return {
            "first_start": self._first_start,
            "previous": _packed(self._previous),
            "current": _packed(self._episode()),
            "generator": None if self.obs is None else self._generator_state(),
        }

    def replay(self, state: Mapping[str, Any]) -> None:
        """Bring a new copy to the saved point, or raise a `ValueError` that says what differs."""
        episodes = [x for x in (state["previous"], state["current"]) if x is not None]
        if state["first_start"] and not _same(state["first_start"], episodes[0]["start"]):
            self._reset_as(state["first_start"])
        for episode in episodes:
            if len(episode["actions"]) > MAX_REPLAYED_STEPS:
                raise ValueError(f"its episode is longer than {MAX_REPLAYED_STEPS} steps")
            if episode["start"] is not None:
                self._reset_as(episode["start"])
            for action in episode["actions"]:
                self.step(action)
        for saved, replayed in (
            (state["previous"], self._previous),
            (episodes[-1], self._episode()),
        ):
            for key in ("observation", "return") if saved else ():
                if replayed is None or not _same(replayed[key], saved[key]):
                    raise ValueError(f"replaying its episode gives another {key}")
        if state["generator"] and not _same(self._generator_state(), state["generator"]):
            raise ValueError("replaying its episode leaves np_random in another state")

    def _episode(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "actions": self._actions,
            "observation": self.obs,
            "return": self._return,
        }

    def _reset_as(self, start: Mapping[str, Any]) -> None:
        if start["generator"] is not None:
            self.env.unwrapped.np_random.bit_generator.state = start["generator"]
        self.reset(start["seed"], snapshot(start["options"]))

    def _generator_state(self) -> Mapping[str, Any]:
        return self.env.unwrapped.np_random.bit_generator.state


def _packed(episode: dict[str, Any] | None) -> dict[str, Any] | None:
    """The episode with a copy of its actions: one array, where they have that form."""
    if episode is None:
        return None
    actions = episode["actions"]
    stackable = actions and isinstance(actions[0], np.ndarray | np.generic)
    return {**episode, "actions": np.stack(actions) if stackable else list(actions)}


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return set(first) == set(second) and all(_same(first[key], second[key]) for key in first)
    if isinstance(first, tuple | list) and isinstance(second, tuple | list):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f"))
