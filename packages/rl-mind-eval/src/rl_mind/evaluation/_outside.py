"""Keeping, with a copy of an actor, the variables outside it that its methods read."""

import contextlib
import copy
import dis
from argparse import Namespace
from collections import deque
from itertools import pairwise
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from torch import Tensor, nn

from rl_mind._common.code._places import Place, is_own, reach
from rl_mind._shared_core import stack_size

_ACTING = ("forward", "act", "initial_state")
_KEPT = "_outside_variables"
_DATA = Tensor, np.ndarray, np.generic, nn.Module, dict, list, set, deque, int, float


def keep_outside_variables(copied: Any, memo: dict[int, Any]) -> None:
    """Make `copied` act from now on with the values that those variables have now.

    `memo` is that of the `deepcopy` which made it. The values become a plain attribute, so they
    are saved, copied and pickled with it.
    """
    if not isinstance(copied, nn.Module) or _KEPT in vars(copied) or stack_size(copied) > 1:
        return
    kept = {}
    places = _places(copied)
    written = _written_by([*_functions(copied), *(place.get() for place in places.values())])
    for label, place in places.items():
        if label.partition(" ")[0].rpartition(".")[2] in written:
            continue
        value = place.get()
        if isinstance(value, int | float) and label.rpartition(".")[2].isupper():
            continue  # By its name, a constant. An actor that keeps nothing can be compiled.
        is_object = is_own(type(value).__module__) and hasattr(value, "__dict__")
        is_object |= isinstance(value, Namespace | SimpleNamespace)
        if isinstance(value, _DATA) or (is_object and not isinstance(value, type)):
            with contextlib.suppress(TypeError):  # It holds a file or a lock, so it is no table.
                kept[label] = copy.deepcopy(value, memo)
    if kept:
        for name in (x for x in _ACTING if hasattr(copied, x)):
            vars(copied)[name] = _WithKept(copied, name, vars(copied).get(name))
        vars(copied)[_KEPT] = kept


def _written_by(functions: list[object]) -> set[str]:
    """The variables that acting assigns or appends to. They are logs, and not what was learnt."""
    names = set()
    for function in (x for x in functions if isinstance(x, FunctionType)):
        for step, after in pairwise(dis.get_instructions(function)):
            is_assigned = step.opname in ("STORE_GLOBAL", "STORE_DEREF")
            if is_assigned or after.argval in ("append", "extend"):
                names.add(str(step.argval))
    return names


def _functions(actor: nn.Module) -> list[object]:
    held = [x for part in actor.modules() for x in vars(part).values() if callable(x)]
    return [x.own if isinstance(x, _WithKept) else x for x in held]


def _places(actor: nn.Module) -> dict[str, Place]:
    roots = [*actor.modules(), *_functions(actor)]
    # Without the script's module, whose name is another when a run is played.
    script = f"{type(actor).__module__}."
    return {label.removeprefix(script): x for label, x in reach(roots, _ACTING).items()}


class _WithKept:
    """Stands in for a method, and lends the variables their kept values while it runs."""

    _found: dict[str, Place] | None = None

    def __init__(self, actor: nn.Module, name: str, own: Any) -> None:
        self.actor, self.name, self.own = actor, name, own

    def __getstate__(self) -> dict[str, object]:
        return {"actor": self.actor, "name": self.name, "own": self.own}

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if self._found is None:
            self._found = _places(self.actor)
        kept = vars(self.actor)[_KEPT]
        with contextlib.ExitStack() as restore:
            for label in kept.keys() & self._found.keys():
                place = self._found[label]
                restore.callback(place.put, place.get())
                place.put(kept[label])
            if self.own is not None:
                return self.own(*args, **kwargs)
            return getattr(type(self.actor), self.name)(self.actor, *args, **kwargs)
