"""What a checked program is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike
from torch import Tensor

Actions = Literal["discrete", "continuous"]


@dataclass(frozen=True)
class Task:
    """What to train on. Each call of `train` must start from new networks.

    Attributes:
        env: A Gymnasium id, for `VecEnv` or `gymnasium.make`. Read the sizes from its spaces.
        seed: For the environments. The global generators are already seeded with it.
        steps: How many environment steps to take, over all parallel environments together.
        gamma: The discount.
    """

    env: str
    seed: int
    steps: int
    gamma: float


@dataclass(frozen=True)
class Learned:
    """What training gave. Both functions take raw float32 observations `[B, d]`.

    Attributes:
        act: Gives the environment's actions, `[B]` or `[B, action_dim]`, without exploration.
        value: Gives the values `[B]` of the states, in any scale. Leave it out if there is no
            critic.
    """

    act: Callable[[Tensor], Tensor | ArrayLike]
    value: Callable[[Tensor], Tensor | ArrayLike] | None = None


Train = Callable[[Task], Learned]
