"""How to build one environment, or a fast simulator of many."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoints, entry_points
from typing import Any, TypeAlias

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

Env: TypeAlias = gym.Env[Any, Any]
"""One Gymnasium environment."""

GymVectorEnv: TypeAlias = VectorEnv[Any, Any, Any]

EnvSource: TypeAlias = str | EnvSpec | Callable[..., Env]
"""A Gymnasium id or spec, or a function that makes an environment."""

Wrapper: TypeAlias = Callable[[Env], Env]
"""A function, or a `gymnasium.Wrapper` class, that wraps an environment."""

_HOW_TO_INSTALL = (
    'In a clone of rl-mind, `pip install ".[all]"` adds Box2D and MuJoCo; if you use hatch, '
    "`hatch run extras` does. Box2D has no wheel for Python 3.14 or ARM Linux: there, compile it "
    "with `pip install swig`, then `pip install box2d-py` (with hatch, `hatch run pip install`)."
)


@dataclass(frozen=True)
class GivenVector:
    """Takes the place of a factory, for a vector environment that the user has made."""

    envs: GymVectorEnv

    @property
    def label(self) -> str:
        base = self.envs.unwrapped
        return str(getattr(base.spec, "id", None) or type(base).__name__)

    def __call__(self) -> Env:
        raise TypeError(
            "a VecEnv made by from_vector cannot make a single environment, which a video needs. "
            "Use record_video(actor, env_name, directory, wrappers)."
        )


@dataclass(frozen=True)
class Recipe:
    """All that `VecEnv` was told about its environments."""

    source: EnvSource
    wrappers: Sequence[Wrapper]
    kwargs: Mapping[str, Any]
    same_step_reset: bool

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return AutoresetMode.SAME_STEP if self.same_step_reset else AutoresetMode.NEXT_STEP

    @property
    def label(self) -> str:
        """A name for messages and saved states."""
        if isinstance(self.source, str | EnvSpec):
            return self.source if isinstance(self.source, str) else self.source.id
        if isinstance(self.source, GivenVector):
            return self.source.label
        return "an environment from a factory"

    @property
    def spec(self) -> EnvSpec | None:
        """What Gymnasium has registered under the id, with the user's arguments."""
        spec = gym.registry.get(self.source) if isinstance(self.source, str) else self.source
        if not isinstance(spec, EnvSpec):
            return None
        kwargs = {**spec.kwargs, **self.kwargs}
        limit = kwargs.pop("max_episode_steps", None) or spec.max_episode_steps
        return replace(spec, kwargs=kwargs, max_episode_steps=limit)

    def make(self, render_mode: str | None = None) -> Env:
        return make_gym_env(self.source, self.wrappers, self.kwargs, render_mode)

    def make_simulator(self, num_envs: int) -> GymVectorEnv | None:
        """A batched simulator that vouches for matching the real environments, if there is one."""
        if self.wrappers or not isinstance(self.source, str) or self.source not in gym.registry:
            return None
        for entry in _simulator_entries().select(name=self.source):
            try:
                factory = entry.load()
            except (ImportError, AttributeError) as error:
                warnings.warn(f"ignoring the simulator {entry.value}: {error}", stacklevel=2)
                continue
            simulator: GymVectorEnv | None = factory(
                gym.registry[self.source], num_envs, self.autoreset_mode, self.kwargs
            )
            if simulator is not None:
                return simulator
        return None


def make_gym_env(
    source: EnvSource,
    wrappers: Iterable[Wrapper],
    kwargs: Mapping[str, object],
    render_mode: str | None = None,
) -> Env:
    """One environment, made as `VecEnv` makes its own. `render_mode` overrides `kwargs`."""
    rendering = {} if render_mode is None else {"render_mode": render_mode}
    if isinstance(source, str | EnvSpec):
        settings: dict[str, Any] = {**kwargs, **rendering}
        try:
            env = gym.make(source, **settings)
        except gym.error.UnregisteredEnv as error:
            error.add_note("For rl-mind's own environments, import rl_mind.envs first.")
            raise
        except gym.error.DependencyNotInstalled as error:
            # In the message: a command line that reports `str(error)` would drop a note.
            raise gym.error.DependencyNotInstalled(f"{error}\n{_HOW_TO_INSTALL}") from error
    elif callable(source):
        takes_mode = rendering and "render_mode" in inspect.signature(source).parameters
        env = source(**{**kwargs, **(rendering if takes_mode else {})})
        if not isinstance(env, gym.Env) or isinstance(env, VectorEnv):
            raise TypeError(f"the factory must return a gymnasium.Env, got {env!r}{_hint(env)}")
        if rendering and not takes_mode:
            env.unwrapped.render_mode = render_mode
    else:
        raise TypeError(
            "env_name must be a Gymnasium id or a function that makes an environment, "
            f"got {source!r}{_hint(source)}"
        )
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def _hint(given: object) -> str:
    is_vector = isinstance(given, VectorEnv)
    return ". For a vector environment, use VecEnv.from_vector(envs)." if is_vector else ""


@functools.cache
def _simulator_entries() -> EntryPoints:
    return entry_points(group="rl_mind.simulators")
