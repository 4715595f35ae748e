"""Refusing an environment that an algorithm cannot handle."""

from collections.abc import Sequence
from typing import Literal

from gymnasium.spaces import Box, Dict, Discrete, Tuple

from rl_mind.env import VecEnv
from rl_mind.support import Tree, is_image

from ._config import UsageError

SpaceKind = Literal["discrete", "vector", "bounded vector", "image", "dict"]


def require_spaces(
    env: VecEnv[Tree],
    *,
    observations: SpaceKind | Sequence[SpaceKind],
    actions: SpaceKind | Sequence[SpaceKind],
) -> None:
    """Raise a `UsageError` unless each of the spaces of `env` is of a kind given for it.

    `"discrete"` is a Discrete space, `"vector"` a Box of one dimension, and `"bounded vector"`
    such a Box with finite bounds. `"image"` is what `build_encoder` gives a CNN, and `"dict"` a
    Dict or a Tuple.
    """
    for side, space, wanted in (
        ("observations", env.observation_space, observations),
        ("actions", env.action_space, actions),
    ):
        kinds = [wanted] if isinstance(wanted, str) else wanted
        if not _kinds_of(space) & set(kinds):
            raise UsageError(
                f"This algorithm needs {' or '.join(kinds)} {side}, but those of {env.env_name} "
                f"are {space}. Choose another environment, or another algorithm. Of the examples, "
                "for vector observations, dqn takes discrete actions, sac continuous ones and ppo "
                "both. dqn and ppo also take images and dicts; q_learning takes discrete states."
            )


def _kinds_of(space: object) -> set[SpaceKind]:
    if isinstance(space, Box) and len(space.shape) == 1:
        return {"vector", "bounded vector"} if space.is_bounded() else {"vector"}
    if isinstance(space, Dict | Tuple):
        return {"dict"}
    if is_image(space):
        return {"image"}
    return {"discrete"} if isinstance(space, Discrete) else set()
