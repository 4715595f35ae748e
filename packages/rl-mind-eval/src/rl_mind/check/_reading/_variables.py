"""What the variables of a running program say that it means to do."""

import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from .._findings import place_in_program


def _namespaces() -> Iterator[dict[Any, Any]]:
    """The program's variables, and the attributes or items of each of them."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if place_in_program([(frame, line)]):
            for names in (dict(frame.f_globals), dict(frame.f_locals)):
                yield names
                for value in names.values():
                    yield dict(value if isinstance(value, dict) else getattr(value, "__dict__", {}))
                    if isinstance(value, nn.Module):
                        yield dict(value._modules)


def declared_discounts() -> set[float]:
    return {
        float(value)
        for names in _namespaces()
        for name, value in names.items()
        if re.match("_*(gamma|discount)", str(name).lower()) and isinstance(value, float | int)
    }


def trained_target(trained: set[Tensor]) -> str | None:
    """The name of a target network that is only a second name for one with `trained` weights."""
    for names in _namespaces():
        networks = {x: y for x, y in names.items() if isinstance(y, nn.Module)}
        targets = {x for x in networks if re.search("targ|tgt", str(x).lower())}
        others = [y for x, y in networks.items() if x not in targets]
        for name in sorted(targets, key=str):
            if networks[name] in others and trained & set(networks[name].parameters()):
                return str(name)
    return None
