"""Restoring a real environment by replaying its episode.

Pickling loses the state of Box2D and MuJoCo. Instead we keep how the episode began and the actions
since, play them again in a new environment, and check that it ends up where the old one was. The
episode before is replayed too, or there would be nothing to check just after a reset.
"""

import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, cast

import numpy as np
from gymnasium.utils import EzPickle

from rl_mind.checkpoint import InexactResumeWarning
from rl_mind.env._backends._in_turn import AutoResetEnv
from rl_mind.env._backends._layout import snapshot
from rl_mind.env._backends._protocol import Info
from rl_mind.env._recipe import Env

# Bounds the memory that an endless episode takes. A longer one cannot be restored.
MAX_REPLAYED_STEPS = 200_000
_MANY = 2**62

# These keep a physics world or a generator of their own across resets. Two episodes can replay
# rightly and a later one still go astray, so only a replay of their whole life is to be trusted.
_OUTLIVE_RESET = (
    "gymnasium.envs.box2d.bipedal_walker",
    "gymnasium.envs.box2d.car_racing",
    "gymnasium.envs.functional_jax_env",
    "minatar",
)


class ReplayableEnv(AutoResetEnv):
    """Records its last two episodes as it goes."""

    _resets = _MANY  # For a pickle from before they were counted.
    _first_numbers: Mapping[str, object] = MappingProxyType({})

    def __init__(self, env: Env, same_step_reset: bool) -> None:
        super().__init__(env, same_step_reset)
        # The first reset matters too: some environments build their layout from its seed.
        self._first_start: dict[str, Any] | None = None
        self._previous: dict[str, Any] | None = None
        self._start: dict[str, Any] | None = None
        self._actions: list[Any] = []
        self._return, self._resets = 0.0, 0
        self._first_numbers = _numbers_of(env)

    def reset(self, seed: int | None = None, options: Info | None = None) -> None:
        generator = self._generator_state() if seed is None else None
        start = {"seed": seed, "generator": generator, "options": snapshot(options)}
        if self._start is not None and self._actions:
            self._previous = self._episode()
        super().reset(seed, options)
        self._first_start = self._first_start or start
        self._start, self._actions, self._return = start, [], 0.0
        self._resets += 1

    def _step_env(self, action: object) -> tuple[float, bool, bool]:
        reward, terminated, truncated = super()._step_env(action)
        self._return += reward
        if len(self._actions) <= MAX_REPLAYED_STEPS:
            self._actions.append(action)
        return reward, terminated, truncated

    def state_dict(self) -> dict[str, Any]:
        if len(self._actions) > MAX_REPLAYED_STEPS:
            warnings.warn(
                f"An episode is more than {MAX_REPLAYED_STEPS:,} steps long, so this state loads "
                "only with fresh episodes, inside `with checkpoint.allow_fresh_episodes():`.",
                InexactResumeWarning,
                stacklevel=1,
            )
        return {
            "resets": self._resets,
            "numbers": {
                name: value
                for name, value in _numbers_of(self.env).items()
                if not _same(self._first_numbers.get(name, value), value)
            },
            "first_start": self._first_start,
            "previous": _packed(self._previous),
            "current": _packed(self._episode()),
            "generator": None if self.obs is None else self._generator_state(),
        }

    def replay(self, state: Mapping[str, Any]) -> None:
        """Bring a new environment to the saved point. A `ValueError` says what differs."""
        if "current" not in state:
            self.start_afresh(state["first_start"], state["generator"])
            return
        episodes = [x for x in (state["previous"], state["current"]) if x is not None]
        if state["first_start"] and not _same(state["first_start"], episodes[0]["start"]):
            self._reset_as(state["first_start"])
        for episode in episodes:
            if len(episode["actions"]) > MAX_REPLAYED_STEPS:
                raise ValueError(f"its episode is longer than {MAX_REPLAYED_STEPS} steps")
            has_begun = not self._actions and _same(self._start, episode["start"])
            if episode["start"] is not None and not has_begun:  # Else the last one reset itself.
                self._reset_as(episode["start"])
            for action in episode["actions"]:
                self.step(action)
        pairs = (state["previous"], self._previous), (episodes[-1], self._episode())
        for saved, replayed in pairs:
            for key in ("observation", "return") if saved else ():
                if replayed is None or not _same(replayed[key], saved[key]):
                    raise ValueError(f"replaying its episode gives another {key}")
        if state["generator"] and not _same(self._generator_state(), state["generator"]):
            raise ValueError("replaying its episode leaves np_random in another state")
        # A state from before resets were counted tells only whether it begins with the first.
        is_from_first = _same(state["first_start"], episodes[0]["start"])
        self._resets = state.get("resets", len(episodes) if is_from_first else _MANY)
        if self._resets > len(episodes) and _outlives_reset(self.env.unwrapped):
            raise ValueError("it carries hidden state from one episode to the next")
        # A count of episodes, say, which the replay has not rebuilt and which shows only later.
        for name, value in state.get("numbers", {}).items():
            if not _same(getattr(self.env.unwrapped, name, None), value):
                setattr(self.env.unwrapped, name, snapshot(value))

    def start_afresh(self, first_start: Mapping[str, Any] | None, generator: object) -> None:
        """Set a new environment the same task as before. A `generator` restores `np_random`."""
        if first_start is not None:
            self._actions = []
            self._reset_as(first_start)
        if generator is not None:
            self.env.unwrapped.np_random.bit_generator.state = cast("Any", generator)

    def lost_state_when_pickled(self) -> bool:
        """Whether pickling has only built the environment anew, as for Box2D, MuJoCo and Atari."""
        return type(self.env.unwrapped).__getstate__ is EzPickle.__getstate__

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
        if self._start is not None and self.lost_state_when_pickled():
            self._resets, self._previous = 0, None
            self.start_afresh(self._first_start, self._start["generator"])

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


def without_episodes(state: Mapping[str, Any]) -> dict[str, Any]:
    """The part of an environment's state with which `replay` starts it afresh."""
    return {key: state[key] for key in ("first_start", "generator")}


def _outlives_reset(env: Any) -> bool:
    if hasattr(env, "ale"):  # Atari's sticky actions come from the emulator's own generator.
        return bool(env.ale.getFloat("repeat_action_probability"))
    return any(cls.__module__.startswith(_OUTLIVE_RESET) for cls in type(env).__mro__)


def _numbers_of(env: Env) -> dict[str, object]:
    """Copies of the numbers and small arrays among the attributes of a user's environment."""
    if type(env.unwrapped).__module__.startswith(("gymnasium.", "rl_mind.")):
        return {}
    numbers = {}
    for name, value in vars(env.unwrapped).items():
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
        is_small = type(value) in (bool, int, float) or (is_array and value.size <= 2**16)
        if is_small and not name.startswith("_np_random"):
            numbers[name] = snapshot(value)
    return numbers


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
