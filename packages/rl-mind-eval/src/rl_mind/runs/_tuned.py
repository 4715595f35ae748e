"""The defaults that `rl_mind/examples/tuned.toml` lists for an example, and for copies of it."""

import dataclasses
import sys
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ._config import is_given
from ._script import installed_example
from ._standard import is_atari


def tuned_defaults(config: Any) -> Any:
    """The `EnvConfig` with the values tuned for its task, where the user has chosen no other."""
    if (example := installed_example(config.algorithm)) is None:
        return None

    def is_chosen(name: str) -> bool:
        default, shipped = (getattr(x, name, None) for x in (type(config), example.Config))
        return is_given(name) or is_given(f"no_{name}") or default != shipped

    tables = tomllib.loads(Path(str(example.__file__)).with_name("tuned.toml").read_text("utf-8"))
    for pattern, row in tables.get(config.algorithm, {}).items():
        if is_atari(config.env) if pattern == "Atari" else fnmatchcase(config.task, pattern):
            values = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in row.items()
                if not is_chosen(name) and not is_chosen(tables["gives_way_to"].get(name, name))
            }
            if values and not config.quiet:
                listed = ", ".join(f"{name}={value}" for name, value in values.items())
                print(f"On {config.task}, the defaults change to {listed}.", file=sys.stderr)
            return dataclasses.replace(config, **values)
    return None
