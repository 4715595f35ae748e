"""Putting a task inside each environment that a script makes.

The real environment is made, and keeps its spaces, its attributes and all its wrappers. Only its
`step` and `reset` are replaced. Nothing here is undone, since the process serves one script.
"""

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar
from unittest import mock

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit

from .._body import Body, surveyed
from .._probe import Probe

Env = gym.Env[Any, Any]


def install() -> None:
    def new(cls: type[Env], *args: object, **kwargs: object) -> Env:
        env = object.__new__(cls)
        if not isinstance(env, gym.Wrapper | Probe):
            worn = _Worn(env)
            vars(env).update(reset=worn.reset, step=worn.step, render=_blank_frame, _worn=worn)
        return env

    def limit(wrapper: TimeLimit[Any, Any], env: Env, max_episode_steps: int) -> None:
        limited(wrapper, env, max_episode_steps)
        if worn := vars(env.unwrapped).get("_worn"):
            worn.limit = min(worn.limit or max_episode_steps, max_episode_steps)

    limited = TimeLimit.__init__
    mock.patch.object(gym.Env, "__new__", staticmethod(new)).start()
    mock.patch.object(TimeLimit, "__init__", limit).start()
    # Other processes and batched simulators would have no task in them.
    for module in (gym.vector, gym.vector.async_vector_env):
        vars(module).update(AsyncVectorEnv=_InThisProcess)
    for spec in gym.registry.values():
        spec.vector_entry_point = None
        if isinstance(spec.entry_point, str):
            spec.entry_point = functools.partial(_create, spec.entry_point)


def _create(entry_point: str, **kwargs: Any) -> Any:
    return load_env_creator(entry_point)(**kwargs)


def _blank_frame(*args: object, **kwargs: object) -> np.ndarray[Any, Any]:
    return np.zeros((400, 600, 3), np.uint8)


class _InThisProcess(SyncVectorEnv):
    def __init__(
        self,
        env_fns: Iterable[Callable[[], Env]],
        *args: object,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **kwargs: object,
    ) -> None:
        super().__init__(list(env_fns), autoreset_mode=autoreset_mode)


class _Worn:
    """The `step` and `reset` of one environment."""

    _bodies: ClassVar[dict[str, Body]] = {}

    def __init__(self, env: Env) -> None:
        self.env = env
        self.limit: int | None = None
        self._probe: Probe | None = None
        self._is_inside = False

    def _real(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """An environment may call its own methods, as Box2D's `reset` takes a step."""
        before, self._is_inside = self._is_inside, True
        try:
            return getattr(type(self.env), name)(self.env, *args, **kwargs)
        finally:
            self._is_inside = before

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        real = functools.partial(self._real, "reset", *args, **kwargs)
        has_spaces = hasattr(self.env, "observation_space") and hasattr(self.env, "action_space")
        if self._is_inside or not has_spaces:
            return real()
        if self._probe is None:
            self._probe = self._new_probe(real)
            real()  # The first calls are also real, so that wrong arguments raise their errors.
        return real() if type(self._probe) is Probe else self._probe.reset(seed=kwargs.get("seed"))

    def step(self, action: Any) -> Any:
        if self._is_inside or self._probe is None:
            return self._real("step", action)
        if type(self._probe) is Probe:
            self._probe.count_step()
            return self._real("step", action)
        if not self._probe.steps:
            self._real("step", action)
        return self._probe.step(action)

    def _new_probe(self, reset: Callable[[], object]) -> Probe:
        env, task = self.env, Probe.setting.task
        body = Body(env.observation_space, env.action_space)
        if body.misfit or task is Probe:
            return Probe(body)
        name = f"{type(env)} {env.spec} {env.observation_space} {env.action_space}"
        if name not in self._bodies:
            self._bodies[name] = surveyed(env, reset, functools.partial(self._real, "step"))
        body = self._bodies[name]
        limits = [x for x in (body.limit, self.limit) if x]
        return task(replace(body, actions=env.action_space, limit=min(limits, default=None)))
