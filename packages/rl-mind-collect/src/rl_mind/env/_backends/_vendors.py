"""What differs between the vector environments of Gymnasium, ale-py and EnvPool.

Classes are known by name, since importing one needs a package that may be missing.
"""

from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from numpy.typing import NDArray

from rl_mind.env._backends._protocol import Info, Seeds
from rl_mind.env._recipe import GymVectorEnv

# These honour `reset_mask`. Others may ignore it and reset them all, as CartPole's does.
_RESET_SINGLE_COPIES = (
    *("SyncVectorEnv", "AsyncVectorEnv", "AtariVectorEnv", "EnvPoolMixin"),
    *("BatchedEnv", "GymView"),
)
SAME_STEP_REMEDY = (
    "For same-step resets, use VecEnv(env_id, num_envs, same_step_reset=True, wrappers=[...]). "
    "TransitionCollector and EpisodeCollector also take next-step resets."
)
_RESTARTS = (
    "with episodic_life=True, ale-py restarts the whole game whenever a life is lost. Make the "
    "environment with life_loss_info=True instead."
)


def is_a(envs: object, *names: str) -> bool:
    return any(cls.__name__ in names for cls in type(envs).__mro__)


def is_vector_env(env: object) -> bool:
    """Whether `env` is one of Gymnasium's kind, and not a `VecEnv` or a class like it."""
    return isinstance(env, VectorEnv) and not hasattr(env, "same_step_reset")


def check_not_vector_env(env: object) -> None:
    if is_vector_env(env):
        raise TypeError(
            f"expected a VecEnv, got the Gymnasium vector environment {type(env).__name__}. "
            "Wrap it: VecEnv.from_vector(envs)."
        )


def reset_mode(envs: GymVectorEnv) -> AutoresetMode:
    # The attribute first: ale-py writes its mode into a `metadata` that other classes share.
    base = envs.unwrapped
    own_metadata = {} if base.metadata is VectorEnv.metadata else base.metadata
    mode = getattr(base, "autoreset_mode", None) or own_metadata.get("autoreset_mode")
    if mode is None:
        raise ValueError(
            f"{type(base).__name__} does not say when it resets. Set its autoreset_mode to one of "
            "gymnasium.vector.AutoresetMode."
        )
    return AutoresetMode(mode)


def chosen_same_step(envs: Any, same_step_reset: bool | None) -> bool:
    """Whether to give same-step resets. Refuses an environment that would give false steps."""
    if not is_vector_env(envs):
        raise TypeError(
            f"from_vector takes a Gymnasium vector environment, got {envs!r}. For an id, or a "
            "function that makes one environment, use VecEnv(env_name, num_envs)."
        )
    base, mode = envs.unwrapped, reset_mode(envs)
    name = type(base).__name__
    if getattr(base, "is_async", False) or 0 < getattr(base, "batch_size", 0) < base.num_envs:
        raise ValueError(
            f"this {name} steps only some sub-environments at a time: leave out its batch_size"
        )
    if is_a(base, "AsyncVectorEnv") and not base.shared_memory and mode is AutoresetMode.NEXT_STEP:
        raise ValueError(
            "without shared memory, an AsyncVectorEnv that is reset just after an episode's end "
            "skips a step. Build it with shared_memory=True, or with same-step resets."
        )
    if mode is not AutoresetMode.NEXT_STEP and same_step_reset is False:
        raise ValueError(f"this {name} has {mode}: leave out same_step_reset=False")
    same_step = bool(same_step_reset) or mode is not AutoresetMode.NEXT_STEP
    can_reset_one = mode is AutoresetMode.DISABLED or is_a(base, *_RESET_SINGLE_COPIES)
    if same_step and mode is not AutoresetMode.SAME_STEP and not (can_reset_one and envs is base):
        cause = (
            "Vector wrappers may lose count" if can_reset_one else f"{name} is not known to obey"
        )
        raise ValueError(f"{cause} when single sub-environments are reset. {SAME_STEP_REMEDY}")
    return same_step


def seed_argument(envs: GymVectorEnv, seeds: Seeds) -> Any:
    """One seed for each environment, in a form that the `reset` of `envs` takes."""
    if all(seed is None for seed in seeds) or is_a(envs.unwrapped, "EnvPoolMixin"):
        return None
    if is_a(envs.unwrapped, "AtariVectorEnv"):
        return np.array([-1 if seed is None else seed % 2**31 for seed in seeds], np.int32)
    first = seeds[0]
    is_run = first is not None and list(seeds) == list(range(first, first + len(seeds)))
    return first if is_run else list(seeds)  # Some take only one number.


def with_seeds(envs: Any, seeds: Seeds) -> GymVectorEnv:
    """`envs`, unless it is an EnvPool. That takes seeds only when made, so it is made again."""
    if not is_a(envs.unwrapped, "EnvPoolMixin") or all(seed is None for seed in seeds):
        return cast(GymVectorEnv, envs)
    if envs is not envs.unwrapped or None in seeds:
        raise ValueError(
            "an EnvPool can be seeded only without vector wrappers, and with a seed for every "
            "environment. Give seed= to envpool.make, and leave out seed= and fixed_starts here."
        )
    config = envs.config | {"env_seed": [cast(int, seed) % 2**31 for seed in seeds]}
    return cast(GymVectorEnv, type(envs)(type(envs.spec)(envs.spec.gen_config(**config))))


class Lives:
    """Follows ale-py's lost lives, which end an episode while the game goes on."""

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
