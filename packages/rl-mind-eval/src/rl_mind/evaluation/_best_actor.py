"""Keeping a copy of the best actor, and rebuilding it from saved weights."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from typing_extensions import TypeVar

from rl_mind.core import Actor, RecurrentActor
from rl_mind.support import ActT

if TYPE_CHECKING:
    ActorT = TypeVar("ActorT", bound=Actor | RecurrentActor, default=Actor[ActT])
else:  # Python would leave `ActT` free in `Evaluator[Action]`, and so in users' subclasses of it.
    ActorT = TypeVar("ActorT", bound=Actor | RecurrentActor, default=Actor)
T = TypeVar("T")
_NUMERIC = (Tensor, np.ndarray, bool, int, float)


class _DetachWhenCopied(TorchFunctionMode):
    """Lets `deepcopy` pass tensors that an actor cached from its last forward pass."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **(kwargs or {}))


def copy_actor(actor: T) -> T:
    """A deep copy with no tie to the original's autograd graph."""
    try:
        with _DetachWhenCopied():
            return copy.deepcopy(actor)
    except Exception as error:
        error.add_note(
            "The evaluator keeps a deep copy of the best actor. Keep what cannot be copied, such "
            "as a writer or an open file, outside the actor."
        )
        raise


def saved_form(actor: Any) -> dict[str, Any]:
    """An actor's class name, weights and numeric attributes, as plain data."""
    if not isinstance(actor, nn.Module):
        raise TypeError(f"the best actor must be an nn.Module to be saved, got {actor!r}")
    # A Q-table is often a plain attribute, which `state_dict` leaves out.
    attributes = {
        path: {name: x for name, x in vars(module).items() if type(x) in _NUMERIC}
        for path, module in actor.named_modules()
    }
    weights = dict(actor.state_dict())
    return {"class": type(actor).__name__, "weights": weights, "attributes": attributes}


def rebuild(saved: Mapping[str, Any], candidates: Iterable[object]) -> Any:
    """The saved actor, as a copy of the first module among `candidates` that fits; else `None`."""
    for candidate in candidates:
        for module in candidate.modules() if isinstance(candidate, nn.Module) else ():
            if type(module).__name__ != saved["class"]:
                continue
            if _shapes(module.state_dict()) == _shapes(saved["weights"]):
                actor = copy_actor(module)
                actor.load_state_dict(saved["weights"])
                for path, part in actor.named_modules():
                    for name, value in saved["attributes"].get(path, {}).items():
                        live = vars(part).get(name)
                        on_device = isinstance(value, Tensor) and isinstance(live, Tensor)
                        vars(part)[name] = value.to(live) if on_device else value
                return actor
    return None


def _shapes(weights: Mapping[str, object]) -> dict[str, object]:
    return {name: getattr(weight, "shape", None) for name, weight in weights.items()}
