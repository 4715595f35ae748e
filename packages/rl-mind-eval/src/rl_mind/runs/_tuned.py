"""The examples' tuned defaults, which `tuned.toml` lists by algorithm and environment."""

import dataclasses
import sys
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ._given import is_given
from ._standard import is_atari


def tuned_defaults(config: Any) -> Any:
    """The `EnvConfig` with the values tuned for its task, in the fields that no flag has set."""
    tables = tomllib.loads(Path(__file__).with_name("tuned.toml").read_text("utf-8"))
    for pattern, row in tables.get(config.algorithm, {}).items():
        if is_atari(config.env) if pattern == "Atari" else fnmatchcase(config.task, pattern):
            if is_given("reward_scale"):  # Normalising would undo it.
                row.pop("normalize_rewards", None)
            values = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in row.items()
                if hasattr(config, name) and not (is_given(name) or is_given(f"no_{name}"))
            }
            if values and not config.quiet:
                listed = ", ".join(f"{name}={value}" for name, value in values.items())
                print(f"On {config.task}, the defaults change to {listed}.", file=sys.stderr)
            return dataclasses.replace(config, **values)
    return None
