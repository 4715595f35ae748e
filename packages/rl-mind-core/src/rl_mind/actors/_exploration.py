"""Wrappers that disturb an actor's training actions.

They return a plain `Action`: a `log_prob` would no longer describe the action taken.
"""

from typing import Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from rl_mind.actors._random import Mask, check_mask, draw_legal, legal_actions
from rl_mind.core import Action, Actor, RecurrentActor
from rl_mind.core._actor import MemoryT, ObsT_contra
from rl_mind.core._checks import number_between, whole_number
from rl_mind.core._memory import is_recurrent
from rl_mind.core._typing import ActorLike, RecurrentActorLike
from rl_mind.nn._scaling import exact_bound, inner_bounds


class _Wrapper(Actor[Action, ObsT_contra]):
    def __init__(self, actor: ActorLike[Action, ObsT_contra]) -> None:
        super().__init__()
        if is_recurrent(actor):
            raise TypeError(
                f"{type(self).__name__} wraps an Actor, but {type(actor).__name__} is recurrent. "
                "Use RecurrentEpsilonGreedy, or add the noise in its forward."
            )
        self.actor = cast("Actor[Action, ObsT_contra]", actor)

    def act(self, obs: ObsT_contra) -> Tensor:
        """The wrapped actor's evaluation actions, undisturbed."""
        return self.actor.act(obs)


class GaussianNoise(_Wrapper[ObsT_contra]):
    """Adds normal noise to continuous actions.

    Args:
        actor: The actor to disturb.
        sigma: The noise's standard deviation: a number, or `[action_dim]`. Assign the attribute to
            anneal it.
        low: Where to clip the noisy action from below: a number, or `[action_dim]`.
        high: Where to clip it from above.
    """

    def __init__(
        self,
        actor: ActorLike[Action, ObsT_contra],
        sigma: float | Tensor | NDArray[Any],
        *,
        low: ArrayLike | None = None,
        high: ArrayLike | None = None,
    ) -> None:
        super().__init__(actor)
        scales = exact_bound(sigma) if np.ndim(sigma) else None
        for each in [sigma] if scales is None else scales.flatten().tolist():
            number_between("sigma", each, 0)
        self.sigma: float | Tensor = float(sigma) if scales is None else scales
        self._low = exact_bound(np.float32(-np.inf) if low is None else low)
        self._high = exact_bound(np.float32(np.inf) if high is None else high)
        if not (self._low <= self._high).all():
            raise ValueError(f"low must not exceed high, got {low!r} and {high!r}")

    def forward(self, obs: ObsT_contra) -> Action:
        """Noisy actions `[B, action_dim]`."""
        value = self.actor(obs).value
        if not value.is_floating_point():
            raise TypeError(
                f"GaussianNoise needs continuous actions, got {value.dtype}: use EpsilonGreedy"
            )
        sigma = self.sigma
        if not isinstance(sigma, int | float):
            sigma = sigma.detach() if isinstance(sigma, Tensor) else exact_bound(sigma)
            sigma = sigma.to(dtype=value.dtype).to(value.device)
        noisy = value + sigma * torch.randn_like(value)
        low, high = inner_bounds(self._low, self._high, value.dtype)
        return Action(noisy.clamp(low.to(value.device), high.to(value.device)))


class EpsilonGreedy(_Wrapper[ObsT_contra]):
    """Replaces each discrete action by a uniform one with probability `epsilon`.

    Args:
        actor: The actor to disturb.
        epsilon: From 0 to 1: a number, or `[B]` to give each environment a rate of its own. Assign
            the attribute, a number or a tensor, to anneal it.
        n_actions: The number of actions.
        mask: Gives the legal actions `[B, n_actions]` of observations. Random actions are then
            legal ones, and it is an error if the actor's are not.
    """

    _mask: Mask | None = None  # For older pickles.

    def __init__(
        self,
        actor: ActorLike[Action, ObsT_contra],
        epsilon: float | Tensor | ArrayLike,
        n_actions: int,
        *,
        mask: Mask | None = None,
    ) -> None:
        super().__init__(actor)
        self._mask = check_mask(mask)
        self.epsilon: float | Tensor = _checked_epsilon(epsilon)
        self.n_actions = whole_number("n_actions", n_actions)

    def forward(self, obs: ObsT_contra) -> Action:
        """Actions `[B]`, some of them random."""
        return _sometimes_random(self, self.actor(obs).value, obs)


class RecurrentEpsilonGreedy(RecurrentActor[Action, MemoryT, ObsT_contra]):
    """`EpsilonGreedy` for an actor with memory.

    The state stays as the wrapped actor made it. One that remembers its own last action would not
    hear of the random ones: let it explore in its own `forward` instead.
    """

    _mask: Mask | None = None  # For older pickles.

    def __init__(
        self,
        actor: RecurrentActorLike[Action, MemoryT, ObsT_contra],
        epsilon: float | Tensor | ArrayLike,
        n_actions: int,
        *,
        mask: Mask | None = None,
    ) -> None:
        super().__init__()
        self._mask = check_mask(mask)
        self.actor = cast("RecurrentActor[Action, MemoryT, ObsT_contra]", actor)
        self.epsilon: float | Tensor = _checked_epsilon(epsilon)
        self.n_actions = whole_number("n_actions", n_actions)

    def initial_state(self, batch_size: int) -> MemoryT:
        """The wrapped actor's initial state."""
        return self.actor.initial_state(batch_size)

    def forward(self, obs: ObsT_contra, state: MemoryT) -> tuple[Action, MemoryT]:
        """Actions `[B]`, some of them random, and the next state."""
        action, state = self.actor(obs, state)
        return _sometimes_random(self, action.value, obs), state

    def act(self, obs: ObsT_contra, state: MemoryT) -> tuple[Tensor, MemoryT]:
        """The wrapped actor's evaluation actions, undisturbed."""
        return self.actor.act(obs, state)


def _checked_epsilon(epsilon: float | Tensor | ArrayLike) -> float | Tensor:
    if not np.ndim(epsilon):
        return number_between("epsilon", epsilon, 0, 1)
    if (rates := exact_bound(epsilon)).ndim > 1:
        raise ValueError(f"epsilon must be a number or [B], got the shape {list(rates.shape)}")
    return torch.tensor([number_between("epsilon", rate, 0, 1) for rate in rates.tolist()])


def _sometimes_random(
    explorer: EpsilonGreedy[Any] | RecurrentEpsilonGreedy[Any, Any], value: Tensor, obs: object
) -> Action:
    epsilon, n_actions = explorer.epsilon, explorer.n_actions
    if value.is_floating_point():
        raise TypeError(
            f"epsilon-greedy needs integer actions, got {value.dtype}: take the argmax of the "
            "Q-values, or use GaussianNoise for continuous actions"
        )
    if isinstance(epsilon, Tensor):
        epsilon = epsilon.to(value.device).reshape(-1, *[1] * (value.ndim - 1))
        if epsilon.shape[0] not in (1, *value.shape[:1]):
            raise ValueError(
                f"epsilon has {len(epsilon)} rates, but the actions have the shape "
                f"{list(value.shape)}. Give one number, or a rate for each environment."
            )
    explores = torch.rand(value.shape, device=value.device) < epsilon
    if explorer._mask is None:
        return Action(torch.where(explores, torch.randint_like(value, n_actions), value))
    legal = legal_actions(explorer._mask, obs, (*value.shape, n_actions))
    if not legal.gather(-1, value[..., None].long()).all():
        raise ValueError(
            "the actor chose an action that the mask forbids. Mask its values too, as in "
            "values.masked_fill(~legal, -torch.inf).argmax(-1), since it is evaluated alone."
        )
    return Action(torch.where(explores, draw_legal(legal).to(value.dtype), value))
