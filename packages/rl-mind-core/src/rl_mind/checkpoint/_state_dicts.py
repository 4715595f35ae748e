"""Loading into `x.state_dict()` where `x` was meant, as the habits of `torch.save` suggest."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from ._archive import CheckpointError

# Keys that give away the state of an optimiser, a scheduler, or one of rl-mind's objects.
_TELLING_KEYS = [
    {"state", "param_groups"},
    {"last_epoch", "base_lrs"},
    {"capacity", "position", "rows"},
    {"ring", "alpha"},
    {"ring", "burn_in"},
    {"held", "gamma"},
    {"collector", "env", "steps"},
    {"best_actor", "best_reward", "env"},
    {"env_name", "seeded"},
]

Views = dict[tuple[Any, ...], dict[str, Tensor]]
"""Modules' `state_dict`s, whose tensors are views of the weights, by the keys that lead to each."""


def state_dict_views(objects: Mapping[str, object], records: Mapping[str, Any]) -> Views:
    """Find the modules' `state_dict`s among the dicts to load into, and warn of any other kind."""
    views: Views = {}
    for keys, found in _dicts(objects, ()):
        if hasattr(found, "_metadata"):
            views[keys] = {key: x for key, x in found.items() if isinstance(x, Tensor)}
            saved = _follow(records[keys[0]]["state"], keys[1:])
            if _shapes(saved) != _shapes(found):
                raise CheckpointError(
                    f"{keys[0]!r} is the state_dict of a module unlike the one that was saved. "
                    "Build it as in that run, and pass the module itself. Nothing was changed."
                )
        elif any(telling <= found.keys() for telling in _TELLING_KEYS):
            warnings.warn(
                f"{keys[0]!r} holds a state_dict, and loading into that does not reach the object "
                "that it came from. Pass the object itself to save and load, or call its "
                "load_state_dict afterwards.",
                stacklevel=3,
            )
    return views


def pass_on(views: Views, objects: Mapping[str, object]) -> None:
    """Give the loaded weights to the modules behind the `views`, unless those were loaded too."""
    modules = [obj for obj in objects.values() if isinstance(obj, nn.Module)] if views else []
    loaded = {
        x.data_ptr()
        for module in modules
        for x in module.state_dict().values()
        if isinstance(x, Tensor)
    }
    for keys, weights in views.items():
        for key, weight in weights.items():
            if weight.data_ptr() not in loaded:
                weight.copy_(_follow(objects, keys)[key])


def _dicts(holder: Mapping[Any, object], keys: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    for key, value in holder.items():
        if isinstance(value, dict):
            yield (*keys, key), value
            if len(keys) < 2:
                yield from _dicts(value, (*keys, key))


def _follow(holder: Any, keys: tuple[Any, ...]) -> Any:
    for key in keys:
        holder = holder.get(key) if isinstance(holder, Mapping) else None
    return holder


def _shapes(state: object) -> object:
    return isinstance(state, dict) and {key: getattr(x, "shape", None) for key, x in state.items()}
