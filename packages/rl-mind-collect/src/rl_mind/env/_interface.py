"""What collectors and evaluators need from an environment."""

from dataclasses import dataclass
from typing import Generic, Protocol

from torch import Tensor

from rl_mind._shared_core import ObsT_co
from rl_mind.core import TensorStruct


@dataclass(frozen=True)
class EnvStep(TensorStruct, Generic[ObsT_co]):
    """The outcome of one step of `B` parallel environments.

    Attributes:
        obs: `[B, ...]`, what to act on next.
        next_obs: `[B, ...]`, where the action led. It differs from `obs` only where a same-step
            reset has already begun a new episode.
        reward: `[B]`, float32.
        terminated: `[B]`, true where nothing follows `next_obs`.
        truncated: `[B]`, true where the episode was cut short. Both flags can be true.
    """

    obs: ObsT_co
    next_obs: ObsT_co
    reward: Tensor
    terminated: Tensor
    truncated: Tensor

    @property
    def done(self) -> Tensor:
        """`[B]`, true where an episode ends for either reason."""
        return self.terminated | self.truncated


class VecEnvLike(Protocol[ObsT_co]):
    """Any object that collectors and evaluators can use in place of a `VecEnv`.

    Its `step` may return any object with the fields of an `EnvStep`.
    """

    @property
    def num_envs(self) -> int:
        """The number of parallel environments, `B`."""

    @property
    def same_step_reset(self) -> bool:
        """Whether an ending step also resets, or the step after it does."""

    def reset(self) -> ObsT_co:
        """Start an episode in every environment, and return the observations `[B, ...]`."""

    def step(self, actions: Tensor, /) -> EnvStep[ObsT_co]:
        """Apply `actions` `[B, ...]`."""
