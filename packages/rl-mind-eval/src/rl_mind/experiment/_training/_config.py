"""A run's settings, and the ranges that their types declare."""

import dataclasses
import enum
import json
import math
import numbers
import sys
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from ._given import is_given


class UsageError(ValueError):
    """A mistake in a run's settings. `main` shows it without a traceback."""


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


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The settings that every run has. Subclass it to add your own.

    Each field is a flag, with its docstring as the help. A number is checked against the `Between`
    in its field's type, if there is one.
    """

    steps_label: ClassVar[str] = "environment steps"
    """What the run's picture calls its steps."""

    steps: Count
    """How many environment steps to train for."""
    seed: Annotated[int, Between(0, 2**32 - 1)] = 0
    """Decides the whole run."""
    out: Path | None = None
    """The run's folder, new or empty. By default, a new one under outputs/."""
    video: bool = False
    """Record an episode of the best actor as an mp4."""
    resume: bool = False
    """Carry on with the run in --out, or else with the latest one that had these settings.
    With more --steps than it had, it is extended."""
    quiet: bool = False
    """Show no progress bar."""

    def __post_init__(self) -> None:
        # A field that a subclass declares again, for a new default, keeps its range.
        for cls in type(self).__mro__:
            for name, hint in typing.get_type_hints(cls, include_extras=True).items():
                _check(f"--{name.replace('_', '-')}", getattr(self, name, None), hint)

    def refuse_flags(self, reason: str, *fields: str) -> None:
        """Call it, as in `__post_init__`, for `fields` that would be ignored, and say why.

        Raises:
            UsageError: The command line has the flag of one of them.
        """
        for name in filter(is_given, fields):
            raise UsageError(f"--{name.replace('_', '-')} has no effect {reason}. Leave it out.")

    def settings(self) -> dict[str, Any]:
        """What decides the result, as JSON data: not where it runs, or what it shows."""
        fields = dataclasses.asdict(self)
        for name in ("out", "video", "resume", "quiet"):
            del fields[name]
        return dict(json.loads(json.dumps(fields, default=_as_json)))


# So that the runs of a sweep that were stored without these fields still count.
_OMIT_DEFAULT = {"omit_default": True}


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(RunConfig):
    """A `RunConfig` for a run that trains neural networks."""

    device: str = field(default="cpu", metadata=_OMIT_DEFAULT)
    """Where the networks and the batches are, such as cuda."""
    precision: Literal["highest", "high", "medium"] = field(
        default="highest", metadata=_OMIT_DEFAULT
    )
    """Of matrix products. With medium they may use bfloat16: faster on some processors."""

    def settings(self) -> dict[str, Any]:
        """As `RunConfig`'s, less the device, so that a run can be played on another."""
        return {name: value for name, value in super().settings().items() if name != "device"}


@dataclass(frozen=True, kw_only=True)
class StackConfig(NetworkConfig):
    """A `NetworkConfig` for a run that can train several seeds at once, as a `Stack`."""

    seeds: Count | tuple[int, ...] = field(default=1, metadata=_OMIT_DEFAULT)
    """How many seeds to train at once, from --seed up. Or list the seeds themselves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.seeds, numbers.Integral):
            object.__setattr__(self, "seeds", tuple(self.seeds))  # type: ignore[arg-type]
            self.refuse_flags("when --seeds lists the seeds", "seed")
        seeds = self.each_seed
        if not 0 < len(seeds) == len(set(seeds)) or min(seeds) < 0 or max(seeds) >= 2**32:
            raise UsageError(f"--seeds must give distinct seeds below 2**32, got {self.seeds}.")

    @property
    def each_seed(self) -> Sequence[int]:
        """The seeds to train."""
        if isinstance(self.seeds, tuple):
            return self.seeds
        if self.seeds > 100_000:
            raise UsageError(f"--seeds {self.seeds} is a count, and too many. Did you mean --seed?")
        return range(self.seed, self.seed + self.seeds)


ConfigT = TypeVar("ConfigT", bound=RunConfig)


def _check(flag: str, value: object, hint: object) -> None:
    """Refuse any number in `value` that is outside a range that `hint` gives it."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        for part in parts:
            _check(flag, value, part)
    elif isinstance(value, tuple | list):
        for item, part in _items(value, hint):
            _check(flag, item, part)
    elif origin is Annotated and isinstance(value, numbers.Real):
        number = float(value)
        for limits in (part for part in parts if isinstance(part, Between)):
            if not limits.low <= number <= limits.high:
                finite = "finite and " if math.isinf(number) else ""
                raise UsageError(f"{flag} must be {finite}{limits}, got {value}.")
            if parts[0] is int and not number.is_integer():
                raise UsageError(f"{flag} must be a whole number, got {value}.")


def _as_json(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _items(values: tuple[object, ...] | list[object], hint: object) -> list[tuple[object, object]]:
    """Each item with its type, from one such as `tuple[int, ...]` or `tuple[int, str]`."""
    parts = [part for part in typing.get_args(hint) if part is not ...] or [object]
    return [(value, parts[place % len(parts)]) for place, value in enumerate(values)]


def config_from(config_type: type[ConfigT], settings: Mapping[str, object]) -> ConfigT:
    """Undo `RunConfig.settings`. Fields that `settings` lacks get their defaults."""
    for name, hint in typing.get_type_hints(config_type).items():
        is_number = isinstance(value := settings.get(name, 0), int | float)
        if hint in (int, float) and not is_number and value != getattr(config_type, name, 0):
            raise UsageError(f"The stored setting {name} must be a number, but is {value!r}.")
    config: ConfigT = _from_json(settings, config_type)
    return config


def _from_json(value: Any, hint: Any) -> Any:
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, types.UnionType):
        kinds = [part for part in typing.get_args(hint) if part is not type(None)]
        if len(kinds) > 1:  # Such as a count or a list of seeds.
            wanted = (tuple, list) if isinstance(value, list) else (int,)
            is_plain = float in kinds or not isinstance(value, list | float)
            kinds = [] if is_plain else [x for x in kinds if (typing.get_origin(x) or x) in wanted]
        return _from_json(value, kinds[0]) if kinds and value is not None else value
    if origin is int and isinstance(value, float) and value.is_integer():
        return int(value)  # As some tools write whole numbers.
    if isinstance(value, list):
        items = [_from_json(item, part) for item, part in _items(value, hint)]
        return tuple(items) if origin is tuple else items
    if value is None or not isinstance(origin, type):
        return value
    if dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        changed = [
            each.name
            for each in dataclasses.fields(origin)
            if each.init and each.name in value and value[each.name] != str(each.default)
        ]
        return origin(**{name: _from_json(value[name], hints[name]) for name in changed})
    if issubclass(origin, enum.Enum):
        return next(member for member in origin if value in (str(member), member))
    if issubclass(origin, PurePath):
        return origin(value)
    if isinstance(value, str) and origin not in (str, object, Any):
        raise UsageError(
            f"The setting {value!r} was stored as text, and cannot be made a {origin.__name__} "
            "again. Build the config in Python, and use load_best(folder, like=actor) to play."
        )
    return value
