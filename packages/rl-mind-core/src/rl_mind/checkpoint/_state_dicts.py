"""Loading into `x.state_dict()` where `x` was meant, as the habits of `torch.save` suggest."""

from collections.abc import Iterator, Mapping
from typing import Any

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


def check_state_dicts(objects: Mapping[str, object], records: Mapping[str, Any]) -> None:
    """Refuse a `state_dict` that loading would not reach through. A module's is views of it."""
    for keys, found in _dicts(objects, ()):
        if hasattr(found, "_metadata"):
            saved = records[keys[0]]["state"]
            for key in keys[1:]:
                saved = saved.get(key) if isinstance(saved, Mapping) else None
            if shapes_in(saved) != shapes_in(found):
                raise CheckpointError(
                    f"{keys[0]!r} is the state_dict of a module unlike the one that was saved. "
                    "Build it as in that run, and pass the module itself. Nothing was changed."
                )
        elif any(telling <= found.keys() for telling in _TELLING_KEYS):
            raise CheckpointError(
                f"{keys[0]!r} holds a state_dict, and loading into that would not reach the object "
                "that it came from. Pass the object itself to save and load, or give its "
                f"load_state_dict what checkpoint.read(path, {keys[0]!r}) returns. "
                "Nothing was changed."
            )


def _dicts(holder: Mapping[Any, object], keys: tuple[Any, ...]) -> Iterator[tuple[Any, Any]]:
    for key, value in holder.items():
        if isinstance(value, dict):
            yield (*keys, key), value
            if len(keys) < 2:
                yield from _dicts(value, (*keys, key))


def shapes_in(state: object) -> object:
    return isinstance(state, dict) and {key: getattr(x, "shape", None) for key, x in state.items()}
