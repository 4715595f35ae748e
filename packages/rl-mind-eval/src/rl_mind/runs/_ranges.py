"""The ranges that the numbers of a config must lie in."""

import math
import numbers
import sys
import types
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from rl_mind._common import UsageError


@dataclass(frozen=True)
class Between:
    """The range of a field of a `RunConfig`, ends included: `Annotated[int, Between(2, 8)]`.

    Attributes:
        low: The lowest value.
        high: The highest. By default any finite one; with `math.inf`, infinity too.
    """

    low: float
    high: float = sys.float_info.max

    def __str__(self) -> str:
        if self.high >= sys.float_info.max:
            return f"{self.low} or more"
        return f"from {self.low} to {self.high}"


Count = Annotated[int, Between(1)]
"""For a field of a `RunConfig`: a whole number, 1 or more."""

Index = Annotated[int, Between(0)]
"""For a field of a `RunConfig`: a whole number, 0 or more."""

Share = Annotated[float, Between(0, 1)]
"""For a field of a `RunConfig`: a number from 0 to 1."""

Scale = Annotated[float, Between(0)]
"""For a field of a `RunConfig`: a finite number, 0 or more."""

Limit = Annotated[float, Between(0, math.inf)]
"""For a field of a `RunConfig`: a number, 0 or more, or `inf` for no limit."""

_USUAL: list[tuple[object, str]] = [
    (Count, "batch_size capacity critics epochs exploration_steps features hidden n_step"),
    (Count, "policy_delay quantiles rollout_steps target_every updates"),
    (Index, "warmup"),
    (Share, "boldest_epsilon epsilon final_epsilon gamma lam tau"),
    (Scale, "entropy_bonus lr noise policy_lr reward_scale target_noise temperature"),
    (Limit, "clip max_grad_norm target_noise_clip"),
]
_RANGE_OF = {name: hint for hint, names in _USUAL for name in names.split()}


def with_usual_range(name: str, hint: object) -> object:
    """`hint`, or if that is a plain number's and `name` a usual hyperparameter, its range."""
    usual = _RANGE_OF.get(name)
    if usual is Count and hint == tuple[int, ...]:
        return tuple[Count, ...]
    return usual if usual and hint is typing.get_args(usual)[0] else hint


def check_range(flag: str, value: object, hint: object) -> None:
    """Refuse any number in `value` that is outside a range that `hint` gives it."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for part in parts:
            check_range(flag, value, part)
    elif isinstance(value, tuple | list):
        for item, part in typed_items(value, hint):
            check_range(flag, item, part)
    elif origin is Annotated and isinstance(value, numbers.Real):
        number = float(value)
        for limits in (part for part in parts if isinstance(part, Between)):
            if not limits.low <= number <= limits.high:
                finite = "finite and " if math.isinf(number) else ""
                raise UsageError(f"{flag} must be {finite}{limits}, got {value}.")
            if parts[0] is int and not number.is_integer():
                raise UsageError(f"{flag} must be a whole number, got {value}.")


def typed_items(values: Sequence[object], hint: object) -> list[tuple[object, object]]:
    """Each item with its type, from one such as `tuple[int, ...]` or `tuple[int, str]`."""
    parts = [part for part in typing.get_args(hint) if part is not ...] or [object]
    return [(value, parts[place % len(parts)]) for place, value in enumerate(values)]
