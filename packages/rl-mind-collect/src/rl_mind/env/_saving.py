"""A `VecEnv`'s part in checkpoints, and what it must have in common with the one that was saved."""

import hashlib
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from rl_mind._shared_core import StateDict, check_settings
from rl_mind.env._backends._making import restore_backend, saved_state
from rl_mind.env._engine import Engine
from rl_mind.env._info import InfoReader


class SavedEnv:
    """Gives a `VecEnv` its `state_dict` and `load_state_dict`."""

    num_envs: int
    same_step_reset: bool
    env_kwargs: dict[str, Any]
    _engine: Engine
    _seeds: list[int | None]
    _seeded: bool
    _closed: bool
    _info_reader: InfoReader | None = None

    def state_dict(self) -> StateDict:
        """What it takes to carry on exactly from here, even mid-episode."""
        seeding = {"seeds": list(self._seeds), "seeded": self._seeded, "ready": self._engine.ready}
        return {**self._settings(), **seeding, **saved_state(self._engine.backend)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Carry on from a saved state, in new environments. If that fails, nothing changes."""
        self._check_open()
        settings = self._settings()
        if "other_arguments" not in state:  # As in 1.0.0.
            del settings["other_arguments"]
        check_settings(self, {"info_keys": [], **state}, **settings)
        shift, seeded = state.get("seed_shift", 0), state["seeded"]
        seeds = [None if seed is None else seed + shift for seed in state["seeds"]]
        engine, ready = self._engine, bool(state["ready"])
        backend, is_exact = restore_backend(engine.backend, engine.recipe, engine.num_envs, state)
        engine.moves, engine.ready = engine.moves + 1, ready and is_exact
        engine.switch_to(backend)
        # Environments that could not be restored are back at their generators, if those were saved.
        has_generators = is_exact or bool(state.get("copies"))
        self._seeds, self._seeded = seeds, seeded and has_generators

    def _settings(self) -> dict[str, object]:
        return {
            "arguments": {k: float(x) for k, x in self.env_kwargs.items() if isinstance(x, Real)},
            "other_arguments": _other_arguments(self.env_kwargs),
            "env_name": self._engine.recipe.label,
            "num_envs": self.num_envs,
            "same_step_reset": self.same_step_reset,
            "info_keys": [*self._info_reader.defaults] if self._info_reader else [],
        }

    def _check_open(self) -> None:
        if self._closed:
            raise RuntimeError("this VecEnv is closed: build a new one")


def _other_arguments(kwargs: Mapping[str, object]) -> dict[str, str]:
    """Words, maps and tables, or their digests. Paths and rendering may rightly differ."""
    found = {}
    for key, value in kwargs.items():
        is_path = isinstance(value, str) and (os.sep in value or os.path.exists(value))  # noqa: PTH110
        if "render" in key or "camera" in key or is_path or isinstance(value, Real | None):
            continue
        if (text := _text(value)) is not None:
            found[key] = text if len(text) <= 60 else hashlib.sha256(text.encode()).hexdigest()[:16]
    return found


def _text(value: object) -> str | None:
    """The content of plain data, or `None` for any other object."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    elif hasattr(value, "to_text"):  # A map of GridWorld's.
        value = value.to_text()
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, list | tuple):
        return f"[{', '.join(_text(item) or '?' for item in value)}]"
    if isinstance(value, Real):
        return repr(float(value))
    return repr(value) if isinstance(value, str | bytes | None) else None
