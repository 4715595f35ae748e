"""Actions, and the actors that choose them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from torch import Tensor, nn

from rl_mind.core._struct import TensorStruct


@dataclass(frozen=True)
class Action(TensorStruct):
    """A batch of actions. Subclass it to record more with each step.

    Attributes:
        value: `[B]` if discrete, `[B, action_dim]` if continuous.
    """

    value: Tensor


@dataclass(frozen=True)
class StochasticAction(Action):
    """Actions drawn from a distribution.

    Attributes:
        log_prob: `[B]`, the log-probability of each `value`.
    """

    log_prob: Tensor


ActionT = TypeVar("ActionT", bound=Action)
"""The kind of action that an actor returns, and that its batches then hold."""

StateT = TypeVar("StateT", bound=TensorStruct)
"""What a recurrent actor remembers between steps."""


class Actor(nn.Module, ABC, Generic[ActionT]):
    """A policy. `actor(obs)` is how it trains, and `actor.act(obs)` how it is evaluated."""

    @abstractmethod
    def forward(self, obs: Any) -> ActionT:
        """Choose training actions, exploration included, for observations `[B, ...]`."""

    def act(self, obs: Any) -> Tensor:
        """Choose evaluation actions `[B, ...]`. By default, as in training."""
        return self(obs).value

    if TYPE_CHECKING:

        def __call__(self, obs: Any) -> ActionT: ...


class RecurrentActor(nn.Module, ABC, Generic[ActionT, StateT]):
    """A policy with memory.

    Collectors, the evaluator and videos carry its state from step to step, and give each copy
    the initial state again when its episode ends.
    """

    @abstractmethod
    def initial_state(self, batch_size: int) -> StateT:
        """The state `[batch_size, ...]` at the start of an episode."""

    @abstractmethod
    def forward(self, obs: Any, state: StateT) -> tuple[ActionT, StateT]:
        """Choose training actions for observations `[B, ...]`, and give the next state."""

    def act(self, obs: Any, state: StateT) -> tuple[Tensor, StateT]:
        """Choose evaluation actions `[B, ...]`, and give the next state."""
        action, state = self(obs, state)
        return action.value, state

    if TYPE_CHECKING:

        def __call__(self, obs: Any, state: StateT) -> tuple[ActionT, StateT]: ...


AnyActor = Actor[ActionT] | RecurrentActor[ActionT, Any]
