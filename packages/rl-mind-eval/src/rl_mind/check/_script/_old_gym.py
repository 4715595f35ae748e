"""`import gym` on top of Gymnasium, in the form of the API that the program was written for.

The classes here are not Gymnasium's, so every `gymnasium.Env` still speaks Gymnasium's API.
"""

import ast
import contextlib
import importlib
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs import registration
from gymnasium.utils import seeding
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from rl_mind._common import UsageError

from ._notebook import cells
from ._stand_ins import Nothing

# Whether `step` gives five values, and whether `reset` gives a pair.
_api = SimpleNamespace(five=False, pair=False)


def install(files: Iterable[Path]) -> None:
    """Provide `gym` as these files use it, and map retired ids, for the rest of the process."""
    _api.five, _api.pair = _read_api(files)
    for name in [name for name in sys.modules if name.partition(".")[0] == "gym"]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder())
    registry = gymnasium.registry
    for spec in sorted(registry.values(), key=lambda spec: -(spec.version or 0)):
        for version in range(spec.version or 0):
            old = registration.get_env_id(spec.namespace, spec.name, version)
            # MuJoCo's retired versions are still registered, to raise an error.
            if old not in registry or "_raise_" in str(registry[old].entry_point):
                registry[old] = spec


def _trees(sources: Iterable[str | bytes]) -> Iterator[ast.AST]:
    for source in sources:
        with contextlib.suppress(SyntaxError, ValueError):  # running it will report that
            yield (tree := ast.parse(source))
            for node in ast.walk(tree):
                match node:
                    case ast.Call(ast.Attribute(attr="write_file"), [_, ast.Constant(str(text))]):
                        yield from _trees([text])


def _uses(trees: list[ast.AST], method: str) -> list[tuple[ast.AST, list[ast.AST]]]:
    """What holds each call of `method`, and what holds the variable that it is assigned to."""
    parents = {
        child: node for t in trees for node in ast.walk(t) for child in ast.iter_child_nodes(node)
    }
    found: dict[tuple[bool, bool], list[tuple[ast.AST, list[ast.AST]]]] = {}
    for call, parent in parents.items():
        if not (isinstance(call, ast.Call) and getattr(call.func, "attr", "") == method):
            continue
        if isinstance(parent, ast.Expr | ast.Return) or "return_info" in ast.unparse(call):
            continue
        scope, later = parent, []
        while scope in parents and not isinstance(scope, ast.FunctionDef):
            scope = parents[scope]
        if isinstance(parent, ast.Assign):
            name = ast.unparse(parent.targets[0])
            variables = (n for n in ast.walk(scope) if isinstance(n, ast.Name | ast.Attribute))
            later = [parents[n] for n in variables if ast.unparse(n) == name]
        # Agents have a `step` too; and a wrapper may show the rest of the program another form.
        telling = _unpacked([parent, *later]) or any(
            isinstance(node, ast.Subscript | ast.Tuple) for node in (parent, *later)
        )
        wraps = getattr(scope, "name", "") == method and bool(telling)
        rank = "env" in ast.unparse(call.func).lower(), wraps
        found.setdefault(rank, []).append((parent, later))
    return found[max(found)] if found else []


def _unpacked(nodes: Iterable[ast.AST]) -> set[tuple[str, ...]]:
    targets = (node.targets[0] for node in nodes if isinstance(node, ast.Assign))
    return {tuple(map(ast.unparse, t.elts)) for t in targets if isinstance(t, ast.Tuple | ast.List)}


def _indexed(nodes: Iterable[ast.AST], index: str) -> bool:
    return any(isinstance(n, ast.Subscript) and ast.unparse(n.slice) == index for n in nodes)


def _read_api(files: Iterable[Path]) -> tuple[bool, bool]:
    trees: list[ast.AST] = []
    for path in files:
        with contextlib.suppress(OSError, UsageError):
            trees += _trees(
                cells(path).values() if path.suffix == ".ipynb" else [path.read_bytes()]
            )
    # Where a program handles both forms it gets the newer, which tells it more.
    steps = [node for parent, later in _uses(trees, "step") for node in (parent, *later)]
    sizes = {len(names) for names in _unpacked(steps) if len(names) > 4 or "*" not in str(names)}
    five = True if 5 in sizes or _indexed(steps, "4") else False if 4 in sizes else None
    resets = _uses(trees, "reset")
    direct, later = [use[0] for use in resets], [node for use in resets for node in use[1]]
    # With four values from `step`, `x, speed = env.reset()` and `state[0]` take a state apart.
    seconds = [names[1] for names in _unpacked(direct + later) if len(names) == 2]
    pair = _indexed(direct, "0") or any(name.strip("*_") in "infos" for name in seconds)
    if five is not False:
        texts = [ast.unparse(node) for node in later]
        pair |= any(re.fullmatch(r"isinstance\(.*tuple.*|(.+) = \1\[0\]", text) for text in texts)
    if five:
        pair |= bool(seconds) or _indexed(later, "0")
    return pair if five is None else five, pair if resets else bool(five)


def _step_result(obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Any:
    if _api.five:
        return obs, reward, terminated, truncated, info
    if truncated:
        info = {**info, "TimeLimit.truncated": not terminated}
    return obs, reward, bool(terminated or truncated), info


class Env:
    metadata: Any = gymnasium.Env.metadata
    reward_range, spec, render_mode = (-math.inf, math.inf), None, None

    def __getattr__(self, name: str) -> Any:
        if name != "np_random":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.seed()
        return vars(self)[name]

    def __class_getitem__(cls, types: object) -> type:
        return cls

    def seed(self, seed: int | None = None) -> list[int]:
        self.np_random, seed = seeding.np_random(None if seed is None else int(seed))
        return [seed]

    def reset(self, *, seed: int | None = None, **kwargs: Any) -> Any:
        if seed is not None:
            self.seed(seed)

    def close(self) -> None: ...

    @property
    def unwrapped(self) -> Any:
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _forwarded(name: str) -> Any:
    """A wrapper's attribute that hides `Env`'s default, and that a subclass may set."""
    return property(
        lambda self: vars(self)[name] if name in vars(self) else getattr(self.env, name),
        lambda self, value: vars(self).update({name: value}),
    )


class Wrapper(Env):
    metadata, reward_range, spec, render_mode, unwrapped = map(
        _forwarded, ("metadata", "reward_range", "spec", "render_mode", "unwrapped")
    )

    def __init__(self, env: Any, *args: object, **kwargs: object) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # asked of an empty copy
            raise AttributeError(name)
        return getattr(self.env, name)

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def reset(self, **kwargs: Any) -> Any:
        return self.env.reset(**kwargs)

    def render(self, *args: object, **kwargs: object) -> Any:
        return self.env.render(*args, **kwargs)

    def seed(self, seed: int | None = None) -> Any:
        return self.env.seed(seed)

    def close(self) -> None:
        self.env.close()


class ObservationWrapper(Wrapper):
    def reset(self, **kwargs: Any) -> Any:
        result = self.env.reset(**kwargs)
        if _api.pair or kwargs.get("return_info"):
            return self.observation(result[0]), result[1]
        return self.observation(result)

    def step(self, action: Any) -> Any:
        obs, *rest = self.env.step(action)
        return self.observation(obs), *rest


class RewardWrapper(Wrapper):
    def step(self, action: Any) -> Any:
        obs, reward, *rest = self.env.step(action)
        return obs, self.reward(reward), *rest


class ActionWrapper(Wrapper):
    def step(self, action: Any) -> Any:
        return self.env.step(self.action(action))


class _Monitor(Wrapper):
    start_video_recorder = close_video_recorder = Nothing()


class _Lowered(Wrapper):
    """A Gymnasium environment or wrapper, in the program's API."""

    _inner: Any

    def __getattr__(self, name: str) -> Any:
        if name == "_inner" or name.startswith("__"):
            raise AttributeError(name)
        return self._inner.get_wrapper_attr(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "_max_episode_steps" and value is None:
            value = math.inf
        if "_inner" not in vars(self) or not self._inner.set_wrapper_attr(name, value, force=False):
            vars(self)[name] = value

    def step(self, action: Any) -> Any:
        return _step_result(*self._inner.step(action))

    def reset(self, *, seed: int | None = None, return_info: bool = False, **kwargs: Any) -> Any:
        result = self._inner.reset(seed=None if seed is None else int(seed), **kwargs)
        return result if _api.pair or return_info else result[0]


class _Made(_Lowered):
    """What `gym.make` gives, and each layer beneath it."""

    metadata, spec, render_mode = (
        property(lambda self, name=name: getattr(self._inner, name))  # type: ignore[misc]
        for name in ("metadata", "spec", "render_mode")
    )
    env = property(lambda self: _Made(getattr(self._inner, "env", self._inner)))
    unwrapped = property(lambda self: _Made(self._inner.unwrapped))
    reward_range = Env.reward_range

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def seed(self, seed: int | None = None) -> Any:
        return getattr(self._inner.unwrapped, "seed", Env.seed.__get__(self))(seed)

    def render(self, mode: object = None, *args: object, **kwargs: object) -> Any:
        if mode in ("rgb_array", "ansi"):  # "human" would draw at every later step
            self._inner.unwrapped.render_mode = mode
        return self._inner.unwrapped.render()

    def close(self) -> None:
        self._inner.close()


class _Lifted(gymnasium.Env[Any, Any]):
    """An environment in the program's API, for Gymnasium to use."""

    def __init__(self, old: Any) -> None:
        self.old = old
        self.observation_space, self.action_space = old.observation_space, old.action_space

    def __getattr__(self, name: str) -> Any:
        if name == "old" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.old, name)

    def step(self, action: Any) -> Any:
        result = self.old.step(action)
        if len(result) == 5:
            return result
        obs, reward, done, info = result
        truncated = done and info.get("TimeLimit.truncated", False)
        return obs, reward, done and not truncated, truncated, info

    def reset(self, **kwargs: Any) -> Any:
        # Old environments and wrappers often take no arguments here.
        result = self.old.reset(**{key: v for key, v in kwargs.items() if v is not None})
        return result if _api.pair else (result, {})

    def render(self) -> Any:
        return self.old.render()


class _LiftedLayer(_Lifted, gymnasium.Wrapper[Any, Any, Any, Any]):
    """The same between two wrappers, where it must not pass for a bare environment."""

    def __init__(self, old: Any) -> None:
        bare = old.unwrapped
        gymnasium.Wrapper.__init__(self, bare._inner if isinstance(bare, _Made) else _Lifted(bare))
        _Lifted.__init__(self, old)

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        if found := name == "_max_episode_steps":
            setattr(self.old, name, value)
        return found


_RENAMED = {
    "FrameStack": "FrameStackObservation",
    "GrayScaleObservation": "GrayscaleObservation",
    "num_stack": "stack_size",
    "deque_size": "buffer_length",
    "f": "func",
}


@cache
def _wrapper(name: str) -> Any:
    """Gymnasium's wrapper of this name, as a class in the program's API."""
    if name.startswith("_"):
        raise AttributeError(name)
    if name in ("Monitor", "RecordVideo", "HumanRendering"):
        return _Monitor
    if name == "VideoRecorder":
        return Nothing
    if name.islower():
        return importlib.import_module(f"gym.wrappers.{name}")
    modern = getattr(gymnasium.wrappers, _RENAMED.get(name, name))

    class Kind(type):
        def __instancecheck__(cls, env: object) -> bool:
            """What `gym.make` gives is a `TimeLimit`, and programs rely on that."""
            return isinstance(vars(env).get("_inner"), modern)

    class BuiltIn(_Lowered, metaclass=Kind):
        def __new__(cls, env: Any = None, *args: Any, **kwargs: Any) -> Any:
            if not isinstance(env, VectorEnv):
                return super().__new__(cls)
            env.envs = [cls(one, *args, **kwargs) for one in env.envs]
            return env

        def __init__(self, env: Any, *args: Any, **kwargs: Any) -> None:
            kwargs = {_RENAMED.get(k, k): v for k, v in kwargs.items() if k != "new_step_api"}
            if name == "TransformObservation" and len(args) < 2:
                kwargs.setdefault("observation_space", None)
            self.env = env
            if name == "ClipAction":  # Gymnasium's makes the bounds infinite
                self.action_space = env.action_space
            self._inner = modern(_LiftedLayer(env), *args, **kwargs)

    return BuiltIn


class VectorEnv(Env):
    """Environments that are stepped in turn, and reset in the step that ends an episode."""

    is_vector_env = True

    def __init__(self, env_fns: Iterable[Callable[[], Any]], *args: Any, **kwargs: Any) -> None:
        self.envs = [make() for make in env_fns]
        self.num_envs = len(self.envs)
        self.single_observation_space = self.envs[0].observation_space
        self.single_action_space = self.envs[0].action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def seed(self, seed: Any = None) -> list[Any]:
        return [env.seed(one) for env, one in zip(self.envs, self._seeds(seed), strict=True)]

    def reset(self, *, seed: Any = None, return_info: bool = False, **kwargs: Any) -> Any:
        seeded = zip(self.envs, self._seeds(seed), strict=True)
        obs, infos = zip(*(self._reset(e, seed=s, **kwargs) for e, s in seeded), strict=True)
        return (
            (self._stack(obs), self._infos(infos)) if _api.pair or return_info else self._stack(obs)
        )

    def step(self, actions: Any) -> Any:
        rows = []
        for env, action in zip(self.envs, iterate(self.action_space, actions), strict=True):
            obs, reward, *ends, info = env.step(action)
            if any(ends):
                last, (obs, first) = obs, self._reset(env)
                final = {**first, "final_observation": last, "final_info": info}
                info = final if _api.five else {**info, "terminal_observation": last}
            rows.append((obs, reward, *ends, info))
        observations, rewards, *flags, infos = zip(*rows, strict=True)
        arrays = np.array(rewards, float), *(np.array(flag, bool) for flag in flags)
        return self._stack(observations), *arrays, self._infos(infos)

    def _seeds(self, seed: Any) -> Any:
        return (
            seed
            if np.ndim(seed)
            else [seed if seed is None else seed + i for i in range(self.num_envs)]
        )

    def _reset(self, env: Any, **kwargs: Any) -> Any:
        result = env.reset(**{key: v for key, v in kwargs.items() if v is not None})
        return result if _api.pair else (result, {})

    def _stack(self, obs: Iterable[Any]) -> Any:
        space = self.single_observation_space
        out: Any = create_empty_array(space, self.num_envs)
        return concatenate(space, obs, out)

    def _infos(self, infos: tuple[dict[str, Any], ...]) -> Any:
        if not _api.five:
            return list(infos)
        merged: dict[str, Any] = {}
        for i, info in enumerate(infos):
            for key, value in info.items():
                plain = isinstance(value, int | float) and key != "final_observation"
                empty = np.zeros(len(infos), type(value)) if plain else np.full(len(infos), None)
                merged.setdefault(key, empty)[i] = value
                merged.setdefault(f"_{key}", np.zeros(len(infos), bool))[i] = True
        return merged


def _make(id: str, new_step_api: bool = False, **kwargs: Any) -> Env:
    return _Made(gymnasium.make(id, **{"disable_env_checker": True, **kwargs}))


def _make_vector(
    id: str, num_envs: int = 1, asynchronous: bool = True, wrappers: Any = (), **kwargs: Any
) -> VectorEnv:
    envs = [_make(id, **kwargs) for _ in range(num_envs)]
    for wrapper in [wrappers] if callable(wrappers) else wrappers or ():
        envs = [wrapper(env) for env in envs]
    return VectorEnv([iter(envs).__next__] * num_envs)


def _register(id: str, entry_point: Any, **kwargs: Any) -> None:
    def create(**settings: Any) -> Any:
        load = registration.load_env_creator
        env = (entry_point if callable(entry_point) else load(entry_point))(**settings)
        return env if isinstance(env, gymnasium.Env) else _Lifted(env)

    gymnasium.register(id, create, **kwargs)


class _Finder:
    """Makes each `gym` module: what this file defines, and for the rest Gymnasium's module."""

    def find_spec(self, name: str, *args: object, **kwargs: object) -> ModuleSpec | None:
        loader: Any = self
        ours = name.partition(".")[0] == "gym" and (
            name.startswith("gym.wrappers.") or find_spec("gymnasium" + name[3:])
        )
        return ModuleSpec(name, loader, is_package=True) if ours else None

    def create_module(self, spec: ModuleSpec) -> None: ...

    def exec_module(self, module: ModuleType) -> None:
        names, name = vars(module), module.__name__
        if name.startswith("gym.wrappers"):
            names.update(__getattr__=_wrapper)
            return
        real = importlib.import_module("gymnasium" + name[3:])

        def find(key: str) -> Any:
            found = getattr(real, key)
            child = isinstance(found, ModuleType) and found.__name__ == f"{real.__name__}.{key}"
            return importlib.import_module(f"{name}.{key}") if child else found

        names.update(__getattr__=find)
        if name in ("gym", "gym.core"):
            classes = Env, Wrapper, ObservationWrapper, RewardWrapper, ActionWrapper
            names.update({cls.__name__: cls for cls in classes})
            names.update(__version__="0.26.2" if _api.pair else "0.25.2" if _api.five else "0.21.0")
        if name in ("gym", "gym.envs", "gym.envs.registration"):
            names.update(make=_make, register=_register)
        elif name.startswith("gym.vector"):
            names.update(dict.fromkeys(("VectorEnv", "SyncVectorEnv", "AsyncVectorEnv"), VectorEnv))
            names.update(make=_make_vector)
        elif name == "gym.logger":
            names.update(dict.fromkeys(("set_level", "setLevel", "debug", "info"), Nothing()))
            names.update(DEBUG=10, INFO=20, DISABLED=50)
