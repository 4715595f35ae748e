"""Playing one episode for its frames."""

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, TypeAlias

import gymnasium as gym

from rl_mind._shared_collect import Env, EnvSource, Wrapper, make_gym_env
from rl_mind.rendering._frames import Frame, HistoryEntry, as_rgb, prepare_pygame
from rl_mind.rendering._trimmers import Trimmer, extended

Policy: TypeAlias = Callable[[Any], Any]

ENDLESS_AFTER = 3000
"""The steps after which an episode with no time limit is cut: 100 s at 30 frames a second."""


def rollout_frames(
    env_name: EnvSource,
    policy: Policy,
    seed: int | None = 0,
    trimmer: Trimmer | None = None,
    wrappers: Iterable[Wrapper] = (),
    **kwargs: Any,
) -> list[HistoryEntry]:
    """Play one episode in a new environment and return its frames, for `animate_frames`.

    Args:
        env_name: A Gymnasium id, or a function that makes an environment.
        policy: A function from one observation to one action, such as `actor_policy` gives.
            If it has a `reset()` method, that is called before the episode.
        seed: The seed of the episode's `reset`.
        trimmer: Bounds the number of frames kept; by default all are.
        wrappers: Applied to the environment, the last outermost.
        **kwargs: Passed to `gymnasium.make`. With no time limit, the episode is cut after 3,000
            steps with a warning; `max_episode_steps` sets another length.
    """
    with closing(make_rendering_env(env_name, wrappers, kwargs)) as env:
        return history_of(episode_frames(env, policy, seed), trimmer)


def make_rendering_env(
    env_name: EnvSource, wrappers: Iterable[Wrapper], kwargs: Mapping[str, Any]
) -> Env:
    """A new environment that renders arrays, whatever `render_mode` is in `kwargs`."""
    prepare_pygame()
    return make_gym_env(env_name, wrappers, kwargs, render_mode="rgb_array")


def episode_frames(
    env: Env, policy: Callable[..., Any], seed: int | None, takes_info: bool = False
) -> Iterator[Frame]:
    """The frames of one episode: after `reset`, then after each step."""
    prepare_pygame()
    if forget := getattr(policy, "reset", None):
        forget()
    obs, info = env.reset(seed=None if seed is None else int(seed))
    yield as_rgb(env.render())
    for _ in itertools.count() if _has_time_limit(env) else range(ENDLESS_AFTER):
        action = policy(obs, info) if takes_info else policy(obs)
        obs, _, terminated, truncated, info = env.step(action)
        yield as_rgb(env.render())
        if terminated or truncated:
            return
    warnings.warn(
        f"The episode has no time limit and was cut after {ENDLESS_AFTER} steps. "
        "Make the environment with max_episode_steps=... to choose its length.",
        stacklevel=4,
    )


def history_of(frames: Iterable[Frame], trimmer: Trimmer | None) -> list[HistoryEntry]:
    """Encode and trim frames as they come, so that they are never all in memory."""
    history: list[HistoryEntry] = []
    for step, frame in enumerate(frames):
        history = extended(history, step, frame, trimmer)
    return history


def _has_time_limit(env: Env) -> bool:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return True
        env = env.env
    return False
