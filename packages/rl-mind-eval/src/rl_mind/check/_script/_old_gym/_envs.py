"""The old `gym.Env`, and the adapters between it and `gymnasium.Env`.

The two are unrelated classes, so that every `gymnasium.Env` still speaks Gymnasium's API.
"""

import inspect
import math
from abc import ABCMeta
from typing import Any

import gymnasium
from gymnasium.utils import seeding

from ._api import Api

Modern = gymnasium.Env[Any, Any]


class EnvType(ABCMeta):
    """Routes a program's own environment through a `gymnasium.Env`, where the checker sees it."""

    def __call__(cls, *args: object, **kwargs: object) -> Any:
        env = super().__call__(*args, **kwargs)
        kinds = Env, gymnasium.Env, gymnasium.vector.VectorEnv
        if any(isinstance(x, kinds) for x in vars(env).values()):
            return env  # it is seen through the environment that it holds
        if all(hasattr(env, x) for x in ("observation_space", "action_space", "step")):
            env._modern = _AsGymnasium(env)
            routed = FromGymnasium(env._modern)
            env.step, env.reset, env.render = routed.step, routed.reset, routed.render
        return env


class Env(metaclass=EnvType):
    """`gym.Env`."""

    reward_range = -math.inf, math.inf

    def __getattr__(self, name: str) -> Any:
        # As class attributes, these would hide the ones that a wrapper forwards.
        defaults = {"unwrapped": self, "metadata": {}, "spec": None, "render_mode": None}
        if name in defaults:
            return defaults[name]
        if name == "np_random":
            Env.seed(self)
        return object.__getattribute__(self, name)

    def __class_getitem__(cls, types: object) -> type:
        return cls

    def seed(self, seed: int | None = None) -> list[int]:
        self.np_random, seed = seeding.np_random(None if seed is None else int(seed))
        return [seed]

    def reset(self, *, seed: int | None = None, **kwargs: Any) -> Any:
        if seed is not None:
            self.seed(seed)

    def close(self) -> None: ...


class FromGymnasium(Env):
    """A Gymnasium environment or wrapper in the program's API, as `gym.make` gives it."""

    def __init__(self, modern: Modern) -> None:
        self._modern = modern

    def __getattr__(self, name: str) -> Any:
        if name == "_modern" or name.startswith("__"):  # asked of an empty copy
            raise AttributeError(name)
        value = self._modern.get_wrapper_attr(name)
        return FromGymnasium(value) if name in ("env", "unwrapped") else value

    def __setattr__(self, name: str, value: object) -> None:
        if name == "_max_episode_steps" and value is None:
            value = math.inf
        modern = vars(self).get("_modern")
        if modern is None or not modern.set_wrapper_attr(name, value, force=False):
            vars(self)[name] = value

    def step(self, action: object) -> tuple[object, ...]:
        obs, reward, terminated, truncated, info = self._modern.step(action)
        if Api.step_gives_five:
            return obs, reward, terminated, truncated, info
        if truncated:
            info = {**info, "TimeLimit.truncated": not terminated}
        return obs, reward, bool(terminated or truncated), info

    def reset(self, *, seed: int | None = None, return_info: bool = False, **kwargs: Any) -> Any:
        result = self._modern.reset(seed=None if seed is None else int(seed), **kwargs)
        return result if Api.reset_gives_pair or return_info else result[0]

    def seed(self, seed: int | None = None) -> list[int]:
        own_seed = getattr(self._modern.unwrapped, "seed", None)
        return own_seed(seed) if own_seed else super().seed(seed)

    def render(self, *args: object, **kwargs: object) -> object:
        return self._modern.unwrapped.render()


class _AsGymnasium(Modern):
    """An environment in the program's API, for Gymnasium to use."""

    def __init__(self, old: Env) -> None:
        self._old, self._step, self._reset = old, old.step, old.reset
        self.observation_space, self.action_space = old.observation_space, old.action_space

    def __getattr__(self, name: str) -> Any:
        if name == "_old" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._old, name)

    def step(self, action: object) -> Any:
        obs, reward, *flags, info = self._step(action)
        info = info or {}
        if len(flags) == 1:
            truncated = flags[0] and info.get("TimeLimit.truncated", False)
            flags = [flags[0] and not truncated, truncated]
        return obs, reward, *flags, info

    def reset(self, **kwargs: Any) -> Any:
        # Old environments and wrappers often take no seed or options.
        if not {"seed", "kwargs"} & set(inspect.signature(self._reset).parameters):
            kwargs.pop("seed", None)
        result = self._reset(**{key: x for key, x in kwargs.items() if x is not None})
        return result if Api.reset_gives_pair else (result, {})


class AsGymnasiumWrapper(_AsGymnasium, gymnasium.Wrapper[Any, Any, Any, Any]):
    """The same as a wrapper, so that the checker puts no second task in it."""

    def __init__(self, old: Env) -> None:
        bare = old.unwrapped
        gymnasium.Wrapper.__init__(self, vars(bare).get("_modern") or _AsGymnasium(bare))
        _AsGymnasium.__init__(self, old)
