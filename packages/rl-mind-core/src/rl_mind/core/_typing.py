"""The protocols that let a type checker read an actor's kind of observation."""

from typing import Any, Protocol, TypeAlias

# An older pickle of a `FrameStackBuffer` looks for `ActT` here.
from rl_mind.core._actor import ActT, ActT_co, MemoryT_co, ObsT, ObsT_contra
from rl_mind.core._struct import TensorStruct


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
