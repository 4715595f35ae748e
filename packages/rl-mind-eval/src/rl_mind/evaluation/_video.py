"""An actor's episode, as an mp4 or in the notebook player."""

import os
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from rl_mind._shared_collect import EnvSource, KeepDtype, Wrapper
from rl_mind._shared_core import AnyActor
from rl_mind.core import Action
from rl_mind.evaluation._measuring import measuring
from rl_mind.evaluation._mp4 import write_mp4
from rl_mind.evaluation._policy import ActorPolicy
from rl_mind.notebook import is_notebook, video_display
from rl_mind.rendering import Trimmer, animate_frames
from rl_mind.rendering._episode import episode_frames, history_of, make_rendering_env
from rl_mind.rendering._frames import check_fps, prepare_pygame


def record_video(
    actor: AnyActor[Action, Any],
    env_name: EnvSource,
    directory: str | os.PathLike[str],
    wrappers: Iterable[Wrapper] = (),
    *,
    reset_seed: int | None = 0,
    fps: float | None = None,
    keep_dtype: KeepDtype = False,
    **kwargs: Any,
) -> Path:
    """Record one episode of `actor.act` in a new environment, and return the mp4's path.

    The actor plays in eval mode, and its modes and the global generators are put back.

    Args:
        actor: An `Actor` or a `RecurrentActor`.
        env_name: A Gymnasium id, or a function that makes an environment.
        directory: Created if need be. The video is the first free `rl-video-episode-<n>.mp4`.
        wrappers: Applied to the environment, the last outermost.
        reset_seed: The seed of the episode's `reset`.
        fps: Frames per second. By default the environment's `render_fps`, else 30.
        keep_dtype: As for `VecEnv`.
        **kwargs: Passed to `gymnasium.make`. With no time limit, the episode is cut after 3,000
            steps with a warning; `max_episode_steps` sets another length.
    """
    with measuring(actor), closing(make_rendering_env(env_name, wrappers, kwargs)) as env:
        if fps is None:
            fps = env.metadata.get("render_fps") or 30
        policy = ActorPolicy(actor, env.action_space, env.observation_space, keep_dtype)
        return write_mp4(episode_frames(env, policy, reset_seed), Path(directory), fps)


def visualize(
    actor: AnyActor[Action, Any],
    env: Any,
    run_dir: Path | None,
    video: bool,
    seed: int,
    trimmer: Trimmer | None,
    fps: int,
    width: str,
) -> Path | None:
    """Show `actor` in a new copy of the `VecEnv` `env`; return the mp4's path if there is one."""
    check_fps(fps)
    if not hasattr(env, "make_copy"):
        raise TypeError(
            f"visualize_best needs the evaluator's env to be a VecEnv, got {type(env).__name__}. "
            "Use record_video(evaluator.best_actor, env_name, directory)."
        )
    prepare_pygame()
    with measuring(actor), closing(env.make_copy(render_mode="rgb_array")) as copy:
        reader = getattr(env, "_info_reader", None)
        spaces = copy.action_space, copy.observation_space
        policy = ActorPolicy(actor, *spaces, env.keep_dtype, reader)
        frames = episode_frames(copy, policy, seed, takes_info=True)
        if is_notebook() and not video:
            animate_frames(history_of(frames, trimmer), fps, width)
            return None
        path = write_mp4(frames, Path(run_dir or "") / "videos", fps)
    video_display(path, width=width)
    return path
