"""ale-py's lost lives, which end an episode while the game goes on."""

from typing import Any, cast

import gymnasium
import numpy as np
from numpy.typing import NDArray

from rl_mind.env._backends._protocol import Info
from rl_mind.env._backends._vendors import is_a
from rl_mind.env._recipe import GymVectorEnv

_RESTARTS = (
    "with episodic_life=True, ale-py restarts the whole game whenever a life is lost. Make the "
    "environment with life_loss_info=True instead."
)


class Lives:
    """Follows the `info` of each reset and step."""

    def __init__(self, frame_limit: int) -> None:
        self._frame_limit = frame_limit

    def start(self, info: Info) -> None:
        self._lives, self._frames = np.array(info["lives"]), np.array(info["episode_frame_number"])
        self._goes_on = np.zeros(len(self._lives), bool)

    def goes_on(self, terminated: NDArray[np.bool_], info: Info) -> NDArray[np.bool_]:
        """`[B]`, true where only a life has ended, so that the environment must not be reset."""
        lives, frames = np.array(info["lives"]), np.array(info["episode_frame_number"])
        if (self._goes_on & (frames < self._frames) & ~terminated).any():
            raise ValueError(_RESTARTS)
        has_lives_left = (lives > 0) & (lives < self._lives)
        self._goes_on = terminated & has_lives_left & (frames < self._frame_limit)
        self._lives, self._frames = lives, frames
        return self._goes_on


def with_lives(envs: Any) -> tuple[GymVectorEnv, Lives | None]:
    """`envs` and, if it may end an episode with each life, what follows those.

    ale-py's `episodic_life` restarts the game each time, and its `life_loss_info` does what that
    option is known for. So an environment with the first is made again with the second.
    """
    base = envs.unwrapped
    if not is_a(base, "AtariVectorEnv"):
        return envs, None
    # Only `gymnasium.make_vec` keeps a record of the options.
    options = dict(base.spec.kwargs) if base.spec else {"life_loss_info": True}
    if options.pop("episodic_life", False):
        if envs is not base:
            raise ValueError(_RESTARTS)
        envs.close()
        options["life_loss_info"] = True
        envs = gymnasium.make_vec(base.spec.id, **options)
    lives = Lives(options.get("max_num_frames_per_episode", 108_000))
    return cast(GymVectorEnv, envs), lives if options.get("life_loss_info") else None
