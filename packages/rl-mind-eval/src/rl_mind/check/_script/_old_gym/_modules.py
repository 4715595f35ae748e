"""The modules of `gym`: each is Gymnasium's module of that name, with a few names replaced."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import get_env_id, load_env_creator

from .._stand_ins import Nothing
from ._api import Api, read_api
from ._envs import AsGymnasiumWrapper, Env, FromGymnasium, Modern
from ._vector import VectorEnv
from ._wrappers import ActionWrapper, ObservationWrapper, RewardWrapper, Wrapper, built_in


def install(files: Iterable[Path]) -> None:
    """Provide `gym` as these files use it, and map retired ids, for the rest of the process."""
    Api.step_gives_five, Api.reset_gives_pair = read_api(files)
    sys.meta_path.insert(0, _Finder())
    registry = gymnasium.registry
    for spec in sorted(registry.values(), key=lambda spec: -(spec.version or 0)):
        for version in range(spec.version or 0):
            old = get_env_id(spec.namespace, spec.name, version)
            # MuJoCo's retired versions are still registered, to raise an error.
            if old not in registry or "_raise_" in str(registry[old].entry_point):
                registry[old] = spec


def _make(id: str, new_step_api: bool = False, **kwargs: Any) -> Env:
    return FromGymnasium(gymnasium.make(id, **{"disable_env_checker": True, **kwargs}))


def _make_vector(id: str, num_envs: int = 1, asynchronous: bool = True, **kwargs: Any) -> VectorEnv:
    return VectorEnv([partial(_make, id, **kwargs)] * num_envs)


def _register(id: str, entry_point: str | Callable[..., Env], **kwargs: Any) -> None:
    def create(**settings: object) -> Modern:
        make: Any = entry_point if callable(entry_point) else load_env_creator(entry_point)
        env = make(**settings)
        return env if isinstance(env, gymnasium.Env) else AsGymnasiumWrapper(env)

    gymnasium.register(id, create, **kwargs)


def _look_up(module: str, name: str) -> object:
    """`<module>.<name>`, for a name that is not replaced."""
    if module.startswith("gym.wrappers") and not name.startswith("_"):
        if name.islower():
            return import_module(f"{module}.{name}")
        return Nothing if name == "VideoRecorder" else built_in(name)
    found = getattr(import_module(module.replace("gym", "gymnasium", 1)), name)
    is_child = isinstance(found, ModuleType) and found.__name__ == f"gymnasium{module[3:]}.{name}"
    return import_module(f"{module}.{name}") if is_child else found


class _Finder:
    """Answers `import gym` and `import gym.<anything>`."""

    def find_spec(self, name: str, *args: object, **kwargs: object) -> ModuleSpec | None:
        if name.partition(".")[0] != "gym":
            return None
        loader: Any = self
        exists = name.startswith("gym.wrappers.") or find_spec(name.replace("gym", "gymnasium", 1))
        return ModuleSpec(name, loader, is_package=True) if exists else None

    def create_module(self, spec: ModuleSpec) -> None: ...

    def exec_module(self, module: ModuleType) -> None:
        names, name = vars(module), module.__name__
        names.update(__getattr__=partial(_look_up, name))
        if name in ("gym", "gym.core"):
            classes = Env, Wrapper, ObservationWrapper, RewardWrapper, ActionWrapper
            names.update({cls.__name__: cls for cls in classes})
            older = "0.25.2" if Api.step_gives_five else "0.21.0"
            names.update(__version__="0.26.2" if Api.reset_gives_pair else older)
        if name in ("gym", "gym.envs", "gym.envs.registration"):
            names.update(make=_make, register=_register)
        elif name.startswith("gym.vector"):
            names.update(make=_make_vector, SyncVectorEnv=VectorEnv, AsyncVectorEnv=VectorEnv)
        elif name == "gym.logger":
            names.update(set_level=Nothing(), setLevel=Nothing(), info=Nothing(), DISABLED=50)
