"""Structs of tensors, actions and actors: the types that every other module speaks."""

from rl_mind.core._actor import Action, ActionT, Actor, RecurrentActor, StateT, StochasticAction
from rl_mind.core._keyed import make_struct
from rl_mind.core._moved import register_moved as _register_moved
from rl_mind.core._struct import TensorStruct

__all__ = [
    "Action",
    "ActionT",
    "Actor",
    "RecurrentActor",
    "StateT",
    "StochasticAction",
    "TensorStruct",
    "make_struct",
]

# Part of a pickled `actor_policy`, which takes what it needs from it.
_register_moved({"rl_mind.core._runner:Runner": "types:SimpleNamespace"})
