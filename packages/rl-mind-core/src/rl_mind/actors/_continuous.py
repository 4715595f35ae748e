"""What actors with continuous actions share."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from rl_mind.core import Action, Actor
from rl_mind.data import Transitions
from rl_mind.nn import ActionScaler, build_flattener, build_normalizer


class ContinuousActor(Actor[Action]):
    """A base for an actor whose networks take vectors, and give actions in `[-1, 1]`.

    Args:
        env: A `VecEnv`. Its observations may have any shape, and its actions must be bounded.
        normalize: Standardise the vectors by the running mean and variance of all that `observe`
            has seen.

    Attributes:
        n_features: The length of the vectors.
        scaler: The `ActionScaler` from `[-1, 1]` to the environment's actions.
    """

    def __init__(self, env: Any, normalize: bool = False) -> None:
        super().__init__()
        self.flatten = build_flattener(env.observation_space)
        self.n_features = self.flatten.width
        self.normalizer = build_normalizer(self.n_features, normalize)
        self.scaler = ActionScaler(env.action_space, flat=True)

    def features(self, obs: Tensor) -> Tensor:
        """The environment's observations as vectors `[N, n_features]`."""
        features: Tensor = self.normalizer(self.flatten(obs))
        return features

    def observe(self, obs: Tensor) -> None:
        """Add the environment's observations to the running mean and variance, if there are any."""
        self.normalizer.update(self.flatten(obs))

    def prepare(self, batch: Transitions) -> Transitions:
        """`batch` as the networks take it: with `features`, and with actions in `[-1, 1]`."""
        obs, next_obs = self.features(batch.obs), self.features(batch.next_obs)
        action = Action(self.scaler.unscale(batch.action.value))
        return replace(batch, obs=obs, next_obs=next_obs, action=action)
