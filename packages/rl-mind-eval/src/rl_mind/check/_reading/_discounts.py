"""What a running program calls its discount."""

import sys
import traceback

from .._findings import place_in_program


def declared_discounts() -> set[float]:
    """From the variables of the running program, and from the attributes or items of those."""
    found: set[float] = set()
    for frame, line in traceback.walk_stack(sys._getframe()):
        if place_in_program([(frame, line)]):
            names = frame.f_globals | dict(frame.f_locals)
            owners = [
                x if isinstance(x, dict) else getattr(x, "__dict__", {}) for x in names.values()
            ]
            for name, value in (item for each in (names, *owners) for item in list(each.items())):
                is_discount = str(name).lower().strip("_").startswith(("gamma", "discount"))
                if is_discount and isinstance(value, float | int):
                    found.add(float(value))
    return found
