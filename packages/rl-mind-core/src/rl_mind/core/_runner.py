"""Carrying a recurrent actor's state through episodes."""

from typing import Any, TypeGuard

import torch
from torch import Tensor

from rl_mind.core._actor import AnyActor, RecurrentActor, StateT
from rl_mind.core._assign import plan_writes
from rl_mind.core._struct import TensorStruct
from rl_mind.core._tree import copy_tree, count_rows


def is_recurrent(actor: object) -> TypeGuard[RecurrentActor[Any, Any]]:
    """As `isinstance`, which on an abstract class is too slow to ask at every step."""
    return RecurrentActor in type(actor).__mro__


def first_state(actor: RecurrentActor[Any, StateT], batch_size: int) -> StateT:
    """A checked copy of the actor's initial state."""
    state = actor.initial_state(batch_size)
    if not isinstance(state, TensorStruct) or count_rows(state) != batch_size:
        raise TypeError(
            f"{type(actor).__name__}.initial_state({batch_size}) must return a TensorStruct "
            f"with {batch_size} rows, got {state!r}"
        )
    return copy_tree(state)


def cleared_state(
    actor: RecurrentActor[Any, StateT], state: StateT, ended: Tensor | None
) -> StateT:
    """A copy of `state` in which the copies where `ended` `[B]` is true start afresh."""
    state = copy_tree(state)
    if ended is not None:
        for _, rows, initial in plan_writes(state, actor.initial_state(len(ended)), "state"):
            mask = ended.to(rows.device).reshape(-1, *[1] * (rows.ndim - 1))
            torch.where(mask, initial, rows, out=rows)
    return state


class Runner:
    """Plays either kind of actor with `act`, keeping its state if it has one."""

    def __init__(self, actor: AnyActor[Any], batch_size: int) -> None:
        self._actor: Any = actor
        self._batch_size = batch_size
        self._state: TensorStruct | None = None

    def act(self, obs: object) -> Tensor:
        """The evaluation actions `[B, ...]` for `obs`."""
        if not is_recurrent(self._actor):
            value: Tensor = self._actor.act(obs)
            return value
        if self._state is None:
            self._state = first_state(self._actor, self._batch_size)
        value, self._state = self._actor.act(obs, self._state)
        return value

    def reset(self) -> None:
        """Forget the past in all copies."""
        self._state = None
