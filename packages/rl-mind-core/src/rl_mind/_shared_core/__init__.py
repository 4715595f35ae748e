"""What the other distributions use of this one's private files. It is not for users."""

from rl_mind.checkpoint._attributes import attributes_of, entry_of
from rl_mind.checkpoint._codec import digest
from rl_mind.checkpoint._fresh import fall_back, fallbacks
from rl_mind.checkpoint._handles import handle_of
from rl_mind.checkpoint._refilling import Filling, restore_attributes, restored
from rl_mind.checkpoint._transaction import load_states
from rl_mind.core._actor import AnyActor
from rl_mind.core._autocast import recorded_dtype
from rl_mind.core._checks import NotFiniteError, number_between, whole_number
from rl_mind.core._files import atomic_write
from rl_mind.core._generators import generators_preserved, reseed_generators
from rl_mind.core._interruption import complete
from rl_mind.core._keyed import keyed_items, tuple_key
from rl_mind.core._members import MixingError, mark_members
from rl_mind.core._memory import as_recurrent, cleared_state, first_state, is_recurrent
from rl_mind.core._moved import register_moved
from rl_mind.core._plain import check_settings, from_plain, to_plain
from rl_mind.core._rehearsal import count_batch, rehearsal_folder
from rl_mind.core._resources import check_memory
from rl_mind.core._tree import copy_tree, count_rows, join_trees, map_tensors, named_tensors
from rl_mind.core._typing import (
    ActorLike,
    ActT,
    ActT_co,
    AnyActorLike,
    ObsT,
    ObsT_co,
    RecurrentActorLike,
    StateDict,
    Tree,
)
from rl_mind.data._span import set_span
from rl_mind.nn._encoder import is_bounded, is_image, is_vector
from rl_mind.stacking._independence import rehearsed
from rl_mind.stacking._modules import stack_size

__all__ = [
    "ActT",
    "ActT_co",
    "ActorLike",
    "AnyActor",
    "AnyActorLike",
    "Filling",
    "MixingError",
    "NotFiniteError",
    "ObsT",
    "ObsT_co",
    "RecurrentActorLike",
    "StateDict",
    "Tree",
    "as_recurrent",
    "atomic_write",
    "attributes_of",
    "check_memory",
    "check_settings",
    "cleared_state",
    "complete",
    "copy_tree",
    "count_batch",
    "count_rows",
    "digest",
    "entry_of",
    "fall_back",
    "fallbacks",
    "first_state",
    "from_plain",
    "generators_preserved",
    "handle_of",
    "is_bounded",
    "is_image",
    "is_recurrent",
    "is_vector",
    "join_trees",
    "keyed_items",
    "load_states",
    "map_tensors",
    "mark_members",
    "named_tensors",
    "number_between",
    "recorded_dtype",
    "register_moved",
    "rehearsal_folder",
    "rehearsed",
    "reseed_generators",
    "restore_attributes",
    "restored",
    "set_span",
    "stack_size",
    "to_plain",
    "tuple_key",
    "whole_number",
]
