"""One way to run both kinds of actor: a plain one is a recurrent one with nothing to remember."""

from dataclasses import dataclass
from typing import Generic, cast

import torch
from torch import Tensor

from rl_mind.core._actor import Actor, ActT, AnyActor, MemoryT, ObsT, RecurrentActor
from rl_mind.core._assign import plan_writes
from rl_mind.core._struct import TensorStruct
from rl_mind.core._tree import copy_tree, named_tensors


@dataclass(frozen=True)
class NoMemory(TensorStruct):
    """The state of a plain actor."""


NO_MEMORY: TensorStruct = NoMemory()  # It needs no check and no copy.


class _Memoryless(Generic[ActT, ObsT]):
    """Has a `RecurrentActor`'s methods. It is made anew for each `collect`, so it is no module."""

    def __init__(self, actor: Actor[ActT, ObsT]) -> None:
        self.actor = actor

    def initial_state(self, batch_size: int) -> TensorStruct:
        return NO_MEMORY

    def __call__(self, obs: ObsT, state: TensorStruct) -> tuple[ActT, TensorStruct]:
        return self.actor(obs), state

    def act(self, obs: ObsT, state: TensorStruct) -> tuple[Tensor, TensorStruct]:
        return self.actor.act(obs), state


def is_recurrent(actor: object) -> bool:
    """Whether `actor` is a `RecurrentActor`, or what `torch.compile` made of one."""
    return isinstance(getattr(actor, "_orig_mod", actor), RecurrentActor)


def as_recurrent(actor: AnyActor[ActT, ObsT]) -> RecurrentActor[ActT, TensorStruct, ObsT]:
    """`actor` if it is recurrent; else a stand-in that calls it, and has an empty state."""
    adapted = actor if is_recurrent(actor) else _Memoryless(cast("Actor[ActT, ObsT]", actor))
    return cast("RecurrentActor[ActT, TensorStruct, ObsT]", adapted)


def first_state(actor: RecurrentActor[ActT, MemoryT], batch_size: int) -> MemoryT:
    """A checked copy of the actor's initial state, `[batch_size, ...]`."""
    state = actor.initial_state(batch_size)
    if state is NO_MEMORY:
        return state
    if not isinstance(state, TensorStruct) or any(
        tensor.shape[:1] != (batch_size,) for _, tensor in named_tensors(state)
    ):
        raise TypeError(
            f"{type(actor).__name__}.initial_state({batch_size}) must return a TensorStruct "
            f"with {batch_size} rows, got {state!r}"
        )
    return copy_tree(state)


def cleared_state(actor: RecurrentActor[ActT, MemoryT], state: MemoryT, where: Tensor) -> MemoryT:
    """A copy of `state` in which the rows `where` `[B]` is true start afresh."""
    if state is NO_MEMORY:
        return state
    state = copy_tree(state)
    if named_tensors(state) and where.any():
        for _, rows, initial in plan_writes(state, actor.initial_state(len(where)), "state"):
            mask = where.to(rows.device).reshape(-1, *[1] * (rows.ndim - 1))
            torch.where(mask, initial, rows, out=rows)
    return state
