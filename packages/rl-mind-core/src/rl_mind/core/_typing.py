"""The type variables, and the protocols that let a checker read an actor's observation type.

A name that ends in `_co` is covariant, so that a batch of `StochasticAction`s is also one of
`Action`s. One that ends in `_contra` is for what is taken in. The defaults let most programs leave
the parameters out.
"""

from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from torch import Tensor
from typing_extensions import TypeVar

from rl_mind.core._struct import TensorStruct

if TYPE_CHECKING:
    from rl_mind.core._actor import Action

Tree: TypeAlias = Tensor | TensorStruct
"""A tensor, or a struct of them: what observations can be."""

StateDict: TypeAlias = dict[str, Any]
"""An object's state as plain data, which a checkpoint can hold."""

ActT = TypeVar("ActT", bound="Action", default="Action")
"""A kind of action; by default `Action`."""

ObsT = TypeVar("ObsT", bound=Tree, default=Tensor)
"""A kind of observation: by default a tensor, else a struct."""

ActT_co = TypeVar("ActT_co", bound="Action", default="Action", covariant=True)
"""`ActT`, for a class that only gives actions out."""

ObsT_co = TypeVar("ObsT_co", bound=Tree, default=Tensor, covariant=True)
"""`ObsT`, for a class that only gives observations out."""

# With no parameter, an actor's own `forward` says what it takes.
ObsT_contra = TypeVar("ObsT_contra", bound=Tree, default=Any, contravariant=True)
MemoryT = TypeVar("MemoryT", bound=TensorStruct, default=Any)
MemoryT_co = TypeVar("MemoryT_co", bound=TensorStruct, default=Any, covariant=True)


class ActorLike(Protocol[ActT_co, ObsT_contra]):
    """An `Actor`, whose kind of observation is read from the annotation of its `forward`."""

    def __call__(self, obs: Any, /) -> ActT_co: ...
    def forward(self, obs: ObsT_contra, /) -> object: ...


class RecurrentActorLike(Protocol[ActT_co, MemoryT_co, ObsT_contra]):
    """A `RecurrentActor`, whose kind of observation is read from its `forward` likewise."""

    def __call__(self, obs: Any, state: Any, /) -> tuple[ActT_co, MemoryT_co]: ...
    def forward(self, obs: ObsT_contra, state: Any, /) -> object: ...


AnyActorLike: TypeAlias = ActorLike[ActT, ObsT] | RecurrentActorLike[ActT, TensorStruct, ObsT]
"""Either of the two, as the type of an argument."""
