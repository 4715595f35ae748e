"""Reading a config back from the JSON of a run's folder."""

import dataclasses
import enum
import types
import typing
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from rl_mind._common import UsageError, as_json
from rl_mind._common._content import default_of

from ._config import ConfigT, EnvConfig
from ._env_kwargs import read_env_kwargs
from ._migration import former_json
from ._ranges import typed_items

_NOT_FINITE = ("inf", "-inf", "nan")


def config_from(config_type: type[ConfigT], settings: Mapping[str, object]) -> ConfigT:
    """Undo `RunConfig.settings`. Fields that `settings` lacks get their defaults."""
    for name, hint in typing.get_type_hints(config_type).items():
        value = settings.get(name, 0)
        is_number = isinstance(value, int | float) or value in _NOT_FINITE
        if hint in (int, float) and not is_number and value != getattr(config_type, name, 0):
            raise UsageError(f"The stored setting {name} must be a number, but is {value!r}.")
    if issubclass(config_type, EnvConfig) and isinstance(text := settings.get("env_kwargs"), str):
        settings = {**settings, "env_kwargs": read_env_kwargs([text])}
    config: ConfigT = _from_json(settings, config_type)
    return config


def is_stored_as(stored: object, value: object) -> bool:
    """Whether a run's folder, of any release, would hold `value` as `stored`."""
    return stored == as_json(value) or stored == former_json(value)


def _from_json(value: Any, hint: Any) -> Any:
    origin = typing.get_origin(hint) or hint
    if value in _NOT_FINITE and (hint is Any or float in (hint, *typing.get_args(hint))):
        return float(value)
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
        items = [_from_json(item, part) for item, part in typed_items(value, hint)]
        return origin(items) if origin in (tuple, set, frozenset) else items
    if isinstance(value, dict) and origin in (dict, Mapping):
        key_type, item_type = typing.get_args(hint) or (str, Any)
        keys = map(key_type, value) if key_type in (int, float) else value
        return dict(zip(keys, (_from_json(x, item_type) for x in value.values()), strict=True))
    if value is None or origin is Any or not isinstance(origin, type):
        return value
    if dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        stored = [each for each in dataclasses.fields(origin) if each.init and each.name in value]
        changed = [x.name for x in stored if not is_stored_as(value[x.name], default_of(x))]
        return origin(**{name: _from_json(value[name], hints[name]) for name in changed})
    if issubclass(origin, enum.Enum):
        return next(member for member in origin if is_stored_as(value, member))
    if issubclass(origin, PurePath):
        return origin(value)
    if isinstance(value, str | dict) and not isinstance(value, origin):
        raise UsageError(
            f"The setting {value!r} was stored as text, and cannot be made a {origin.__name__} "
            "again. Build the config in Python, and use load_best(folder, like=actor) to play."
        )
    return value
