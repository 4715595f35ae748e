"""Refusing an environment that an algorithm cannot handle."""

from collections.abc import Sequence
from typing import Any, Literal

from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rl_mind._common import UsageError
from rl_mind._shared_core import Tree, is_bounded, is_image, is_vector
from rl_mind.env import VecEnv

BoxKind = Literal["box", "bounded box", "real box", "vector", "bounded vector", "image"]
SpaceKind = Literal["discrete", "tabular", "multi-discrete", "dict", BoxKind]
SpaceKinds = SpaceKind | Sequence[SpaceKind]


def require_spaces(env: VecEnv[Tree], *, observations: SpaceKinds, actions: SpaceKinds) -> None:
    """Raise a `UsageError` unless each of the spaces of `env` is of a kind given for it.

    | Kind | Space |
    |---|---|
    | `"discrete"` | Discrete |
    | `"tabular"` | Discrete, or a Tuple of Discrete spaces: what has a `state_index` |
    | `"multi-discrete"` | MultiDiscrete or MultiBinary |
    | `"box"` | a Box of any shape |
    | `"real box"`, `"bounded box"` | such a Box of floats; one of those with finite bounds |
    | `"vector"`, `"bounded vector"` | a Box of one dimension; one of floats with finite bounds |
    | `"image"` | what `build_encoder` gives a CNN |
    | `"dict"` | a Dict or a Tuple |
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
                "dqn takes discrete actions, sac bounded continuous ones, and ppo those and most "
                "others. Discrete observations are for tables, as in q_learning."
            )


def _kinds_of(space: Any) -> set[SpaceKind]:
    is_box = isinstance(space, Box)
    is_real = is_box and space.dtype.kind == "f"
    parts = space.spaces if isinstance(space, Tuple) else [space]
    fits: dict[SpaceKind, bool] = {
        "discrete": isinstance(space, Discrete),
        "tabular": all(isinstance(part, Discrete) for part in parts),
        "multi-discrete": isinstance(space, MultiDiscrete | MultiBinary),
        "box": is_box,
        "real box": is_real,
        "bounded box": is_real and is_bounded(space),
        "vector": is_vector(space),
        "bounded vector": is_vector(space) and is_real and is_bounded(space),
        "image": is_image(space),
        "dict": isinstance(space, Dict | Tuple),
    }
    return {kind for kind, fit in fits.items() if fit}
