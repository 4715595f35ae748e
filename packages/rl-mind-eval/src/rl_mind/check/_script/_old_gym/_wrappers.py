"""The old `gym.Wrapper` and its kinds, and Gymnasium's wrappers in the program's API."""

from functools import cache, partial
from typing import Any

import gymnasium

from ._api import Api
from ._envs import AsGymnasiumWrapper, Env, EnvType, FromGymnasium
from ._vector import VectorEnv

_RENAMED = {
    "FrameStack": "FrameStackObservation",
    "GrayScaleObservation": "GrayscaleObservation",
    "num_stack": "stack_size",
    "deque_size": "buffer_length",
}


class Wrapper(Env):
    """`gym.Wrapper`. What it lacks, it takes from the environment inside."""

    def __init__(self, env: Env, *args: object, **kwargs: object) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # asked of an empty copy
            raise AttributeError(name)
        return getattr(self.env, name)

    def step(self, action: object) -> Any:
        return self.env.step(action)

    def reset(self, **kwargs: Any) -> Any:
        return self.env.reset(**kwargs)

    def seed(self, seed: int | None = None) -> list[int]:
        return self.env.seed(seed)


class ObservationWrapper(Wrapper):
    def reset(self, **kwargs: Any) -> object:
        result = self.env.reset(**kwargs)
        if Api.reset_gives_pair:
            return self.observation(result[0]), result[1]
        return self.observation(result)

    def step(self, action: object) -> object:
        obs, *rest = self.env.step(action)
        return self.observation(obs), *rest


class RewardWrapper(Wrapper):
    def step(self, action: object) -> object:
        obs, reward, *rest = self.env.step(action)
        return obs, self.reward(reward), *rest


class ActionWrapper(Wrapper):
    def step(self, action: object) -> object:
        return self.env.step(self.action(action))


@cache
def built_in(name: str) -> type:
    """The class `gym.wrappers.<name>`, made from Gymnasium's."""
    if name in ("Monitor", "RecordVideo"):  # nothing is filmed
        return Wrapper
    modern = getattr(gymnasium.wrappers, _RENAMED.get(name, name))

    class BuiltInType(EnvType):
        def __call__(cls, *args: object, **kwargs: object) -> Any:
            if args and isinstance(envs := args[0], VectorEnv):  # wrap each one inside
                return VectorEnv(partial(cls, env, *args[1:], **kwargs) for env in envs.envs)
            return super().__call__(*args, **kwargs)

        def __instancecheck__(cls, env: object) -> bool:
            """What `gym.make` gives is a `TimeLimit`, and programs rely on that."""
            return isinstance(env, FromGymnasium) and isinstance(env._modern, modern)

    class BuiltIn(FromGymnasium, metaclass=BuiltInType):
        def __init__(self, env: Env, *args: object, **kwargs: object) -> None:
            kwargs = {_RENAMED.get(k, k): x for k, x in kwargs.items() if k != "new_step_api"}
            if name == "TransformObservation":
                kwargs["observation_space"] = None
            if name == "ClipAction":  # Gymnasium's makes the bounds infinite
                self.action_space = env.action_space
            self.env = env
            super().__init__(modern(AsGymnasiumWrapper(env), *args, **kwargs))

    return BuiltIn
