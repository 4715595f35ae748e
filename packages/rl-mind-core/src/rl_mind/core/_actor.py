"""Actions, and the actors that choose them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from torch import Tensor, nn
from typing_extensions import TypeVar

from rl_mind.core._struct import TensorStruct, Tree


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
"""For generic code of your own: a kind of action."""

StateT = TypeVar("StateT", bound=TensorStruct)
"""For generic code of your own: what a recurrent actor remembers between steps."""

# The library's own kinds of action, observation and memory. Their defaults let most programs leave
# them out. `_co` is for what a class only gives out, so that a batch of `StochasticAction`s is also
# one of `Action`s, and `_contra` for what it only takes in.
ActT = TypeVar("ActT", bound=Action, default=Action)
ActT_co = TypeVar("ActT_co", bound=Action, default=Action, covariant=True)
ObsT = TypeVar("ObsT", bound=Tree, default=Tensor)
ObsT_co = TypeVar("ObsT_co", bound=Tree, default=Tensor, covariant=True)
ObsT_contra = TypeVar("ObsT_contra", bound=Tree, default=Any, contravariant=True)
MemoryT = TypeVar("MemoryT", bound=TensorStruct, default=Any)
MemoryT_co = TypeVar("MemoryT_co", bound=TensorStruct, default=Any, covariant=True)


class Actor(nn.Module, ABC, Generic[ActT_co, ObsT_contra]):
    """A policy. `actor(obs)` is how it trains, and `actor.act(obs)` how it is evaluated.

    Its type parameters are its kind of action and, optionally, of observation.
    """

    @abstractmethod
    def forward(self, obs: ObsT_contra) -> ActT_co:
        """Choose training actions, exploration included, for observations `[B, ...]`."""

    def act(self, obs: ObsT_contra) -> Tensor:
        """Choose evaluation actions `[B, ...]`. By default, as in training."""
        return self(obs).value

    if TYPE_CHECKING:

        def __call__(self, obs: ObsT_contra) -> ActT_co: ...


class RecurrentActor(nn.Module, ABC, Generic[ActT_co, MemoryT, ObsT_contra]):
    """A policy with memory.

    Collectors, the evaluator and videos carry its state from step to step, and give each
    environment the initial state again when its episode ends.
    """

    @abstractmethod
    def initial_state(self, batch_size: int) -> MemoryT:
        """The state `[batch_size, ...]` at the start of an episode."""

    @abstractmethod
    def forward(self, obs: ObsT_contra, state: MemoryT) -> tuple[ActT_co, MemoryT]:
        """Choose training actions for observations `[B, ...]`, and give the next state."""

    def act(self, obs: ObsT_contra, state: MemoryT) -> tuple[Tensor, MemoryT]:
        """Choose evaluation actions `[B, ...]`, and give the next state."""
        action, state = self(obs, state)
        return action.value, state

    if TYPE_CHECKING:

        def __call__(self, obs: ObsT_contra, state: MemoryT) -> tuple[ActT_co, MemoryT]: ...


AnyActor: TypeAlias = Actor[ActT, ObsT] | RecurrentActor[ActT, Any, ObsT]
"""An actor with or without memory."""
