"""An environment that shows itself as it runs."""

from typing import Any

import gymnasium as gym

from rl_mind.env import VecEnv
from rl_mind.rendering._frames import Frame, as_rgb
from rl_mind.rendering._trimmers import Trimmer
from rl_mind.rendering._viewer import FrameViewer


class RenderWidget:
    """Wraps an environment and shows every `reset` and `step` in a `FrameViewer`.

    All other attributes are the environment's, so a wrapped `VecEnv` can be given to a collector.

    Args:
        env: A Gymnasium environment or a `VecEnv`, made with `render_mode="rgb_array"`.
        width: The CSS width of the picture.
        fps: The frames per second of the play button.
        trimmer: Bounds the number of frames kept; by default all are.
        k: The index of the environment to show, for a `VecEnv`.

    Attributes:
        viewer: The player, with the frames since the last `reset` in its `history`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any] | VecEnv,
        width: str = "400px",
        fps: int = 30,
        trimmer: Trimmer | None = None,
        k: int = 0,
    ) -> None:
        count = 1 if isinstance(env, gym.Env) else env.num_envs
        if k not in range(-count, count):
            raise ValueError(f"k must be an environment's index, from 0 to {count - 1}, got {k!r}")
        mode = (env if isinstance(env, gym.Env) else env.gym_env).render_mode
        if mode != "rgb_array":
            raise ValueError(f"env must be made with render_mode='rgb_array', got {mode!r}")
        self.env = env
        self.k = int(k)
        self.viewer = FrameViewer(width, fps, trimmer)

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        """Reset the environment and start a new history."""
        result = self.env.reset(*args, **kwargs)
        self.viewer.reset()
        self.viewer.update(self._render())
        return result

    def step(self, action: Any) -> Any:
        """Step the environment and show the new frame."""
        result = self.env.step(action)
        self.viewer.update(self._render())
        return result

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look attributes up before there is an `env`.
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def __repr__(self) -> str:
        return f"RenderWidget({self.env!r})"

    def _render(self) -> Frame:
        if isinstance(self.env, gym.Env):
            return as_rgb(self.env.render())
        if self.env.backend == "async":  # Those in other processes are drawn all together.
            return as_rgb(self.env.gym_env.render()[self.k])
        return as_rgb(self.env.gym_env.envs[self.k].render())
