"""Saving the best actor, and rebuilding it."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn
from typing_extensions import TypeVar

from rl_mind._shared_core import ActT, attributes_of, restore_attributes
from rl_mind.checkpoint import InexactResumeWarning
from rl_mind.core import Actor, RecurrentActor
from rl_mind.evaluation._copying import copy_actor

if TYPE_CHECKING:
    ActorT = TypeVar("ActorT", bound=Actor | RecurrentActor, default=Actor[ActT])
else:  # Python would leave `ActT` free in `Evaluator[Action]`, and so in users' subclasses of it.
    ActorT = TypeVar("ActorT", bound=Actor | RecurrentActor, default=Actor)


def saved_form(actor: Any) -> dict[str, Any]:
    """An actor's class name, weights and plain attributes, as plain data."""
    if not isinstance(actor, nn.Module):
        raise TypeError(f"the best actor must be an nn.Module to be saved, got {actor!r}")
    weights = dict(actor.state_dict())
    return {"class": type(actor).__name__, "weights": weights, "contents": attributes_of(actor)}


def rebuild(saved: Mapping[str, Any], candidates: Iterable[object]) -> Any:
    """The saved actor, as a copy of the first module among `candidates` that fits; else `None`."""
    for candidate in candidates:
        for module in candidate.modules() if isinstance(candidate, nn.Module) else ():
            if type(module).__name__ != saved["class"]:
                continue
            if _shapes(module.state_dict()) == _shapes(saved["weights"]):
                actor = copy_actor(module)
                actor.load_state_dict(saved["weights"])
                if left := restore_attributes(actor, _contents(saved)):
                    warnings.warn(
                        f"best_actor's {', '.join(left)} could not be saved, and is taken from the "
                        "present actor. Keep what it learns in tensors, arrays, dicts or lists.",
                        InexactResumeWarning,
                        stacklevel=2,
                    )
                return actor
    return None


def _contents(saved: Mapping[str, Any]) -> Any:
    """The saved attributes. Version 1.0.0 kept only numbers and arrays, as they were."""
    return saved.get("contents") or {
        path: {name: ("array" if isinstance(x, Tensor) else "value", x) for name, x in own.items()}
        for path, own in saved["attributes"].items()
    }


def _shapes(weights: Mapping[str, object]) -> dict[str, object]:
    return {name: getattr(weight, "shape", None) for name, weight in weights.items()}
