"""All that a training loop changes, besides what its `TrainingRun` was told of.

An optimiser that nobody named, or a counter in a local variable, would start afresh on resuming.
So the variables of the loop's function are watched, and those that change are saved too.
"""

import argparse
import contextlib
import ctypes
import io
import math
import random
import sys
import warnings
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import FrameType, FunctionType, SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from rl_mind import checkpoint
from rl_mind._common import UsageError
from rl_mind._common.code._places import MISSING, Place, globals_in, is_own, reach
from rl_mind._shared_core import Filling, digest, entry_of, handle_of, restored
from rl_mind.core import TensorStruct

from ._config import RunConfig

_GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random
_SCALARS = int, float, str, bytes, np.generic, type(None)
_DATA = Tensor, np.ndarray, TensorStruct, dict, list, tuple, set, deque, *_SCALARS
_MODULES_OWN = set(vars(nn.Module()))


class Variables:
    """Watches the variables of `frames`, and the plain attributes of the `named` modules."""

    def __init__(self, frames: Sequence[FrameType], named: Mapping[str, object]) -> None:
        self._named = {id(x): x for obj in named.values() for x in (obj, getattr(obj, "env", obj))}
        self._seen = dict(self._named)
        self._places: dict[str, Place] = {}
        self._opaque: list[str] = []  # They may change, but have no state to save.
        self._late: dict[str, Place] = {}  # They get their first value inside the loop.
        for name, obj in named.items():
            if isinstance(obj, nn.Module):
                self._watch_attributes(name, Place.item(dict(named), name))
        for frame in frames:
            self._watch_frame(frame, "" if frame is frames[0] else f" in {frame.f_code.co_name}")
        self._stateful = {label for label, x in self._places.items() if _is_stateful(x.get())}
        # A place leaves this once it has changed, and is saved from then on.
        self._unchanged = {label: self._digest(label) for label in self._places}

    def changed(self) -> dict[str, Any]:
        """By label, the state of each variable that differs from what the program starts with."""
        self._unchanged = {x: old for x, old in self._unchanged.items() if self._digest(x) == old}
        changed = {x: self._state(x) for x in self._places if x not in self._unchanged}
        late = {label: place.get() for label, place in self._late.items()}
        small = {label: entry_of(x, set()) for label, x in late.items() if _is_small(x)}
        return changed | small

    def restore(self, saved: Mapping[str, Any]) -> None:
        """Put back what `changed` gave. Plain data that the code no longer has is passed over."""
        filling, places = Filling(), self._places | self._late
        if lost := [x for x, state in saved.items() if state[0] == "state" and x not in places]:
            raise UsageError(
                f"Cannot resume: the run has trained {', '.join(lost)}, which the code no longer "
                "has. Give it its former name, or start afresh without --resume."
            )
        filling.spares = Filling(self._seen.values()).spares
        for label in (x for x in places if x in saved):
            place, state = places[label], saved[label]
            try:
                if state[0] == "state":
                    if not _is_stateful(live := place.get()):
                        raise LookupError
                    handle_of(label, live).put(state[1])
                elif state[0] not in ("fixed", "unknown"):
                    place.put(restored(state, place.get(), filling))
            except (LookupError, RuntimeError, ValueError) as error:
                raise UsageError(
                    f"Cannot resume: training has changed {label}, and it cannot be put back. "
                    "Build it before the loop as it was then, or keep its state in tensors, "
                    "numbers, dicts or lists. If it is only a log, rename it, and it starts afresh."
                ) from error
            self._unchanged.pop(label, None)
        if self._opaque:
            warnings.warn(
                f"{', '.join(self._opaque)} cannot be saved, and starts afresh. For an exact "
                "resume, use a VecEnv for an environment, and a counter for an iterator.",
                checkpoint.InexactResumeWarning,
                stacklevel=4,
            )

    def _watch_frame(self, frame: FrameType, where: str) -> None:
        code, is_function = frame.f_code, frame.f_locals is not frame.f_globals
        for name in list(frame.f_locals) if is_function else ():
            self._watch(name + where, _local(frame, name))
        if frame.f_globals.get("__name__", "").startswith("rl_mind.examples."):
            return  # They change no global, and carry nothing else from one round to the next.
        for name in {*code.co_varnames, *code.co_cellvars} - frame.f_locals.keys():
            self._late[name + where] = _local(frame, name)
        for name in (x for x in globals_in(code) if not x.startswith("__")):
            if name in frame.f_globals:
                self._watch(f"the global {name}", Place.item(frame.f_globals, name))
            else:
                self._late[f"the global {name}"] = Place.item(frame.f_globals, name)

    def _watch(self, label: str, place: Place) -> None:
        value = place.get()
        if isinstance(value, _SCALARS) or id(value) in self._named:  # Either may be rebound.
            self._places[label] = place
        elif id(value) not in self._seen or isinstance(value, Tensor | np.ndarray):
            self._seen[id(value)] = value
            self._watch_object(label, place, value)

    def _watch_object(self, label: str, place: Place, value: Any) -> None:
        if _is_stateful(value):
            self._places[label] = place
            self._seen.setdefault(id(env := getattr(value, "env", value)), env)
            if isinstance(value, nn.Module):
                self._watch_attributes(label, place)
        elif isinstance(value, gym.Space):  # `sample` draws from a generator of the space's own.
            self._watch(f"{label}.np_random", Place(lambda: place.get().np_random, lambda _: None))
        elif isinstance(value, gym.Env | gym.vector.VectorEnv | Iterator):
            self._opaque += [] if isinstance(value, io.IOBase) else [label]
        elif keys := _keys_of_objects(value):
            for key in keys:
                self._watch(f"{label}[{key!r}]", _item(place, key))
        elif isinstance(value, _DATA):
            self._places[label] = place
        elif not isinstance(value, RunConfig):
            holder = isinstance(value, SimpleNamespace | argparse.Namespace)
            # A library's object counts if it keeps arrays, as a running mean does.
            holder |= np.ndarray in map(type, getattr(value, "__dict__", {}).values())
            if holder or (is_own(type(value).__module__) and not isinstance(value, type)):
                for name in getattr(value, "__dict__", ()):
                    self._watch(f"{label}.{name}", _attribute(place, name))
            for name, inner in reach([value]).items():
                if not isinstance(inner.get(), FunctionType | type):
                    self._watch(name.removeprefix("__main__."), inner)

    def _watch_attributes(self, label: str, place: Place) -> None:
        for path, part in place.get().named_modules():
            self._seen.setdefault(id(part), part)
            if is_own(type(part).__module__) or type(part).__module__.startswith("rl_mind.actors"):
                prefix = f"{label}.{path}" if path else label
                for name in sorted(vars(part).keys() - _MODULES_OWN):
                    self._watch(f"{prefix}.{name}", _attribute(place, name, path))

    def _state(self, label: str) -> tuple[Any, ...]:
        with contextlib.suppress(LookupError, AttributeError, TypeError):  # Its holder has gone.
            value = self._places[label].get()
            if id(value) not in self._named and value is not MISSING:
                is_new_module = isinstance(value, nn.Module) and label not in self._stateful
                if _is_stateful(value) and not is_new_module:
                    return "state", handle_of(label, value).get()
                return entry_of(value, set(self._named))
        return ("fixed",)

    def _digest(self, label: str) -> str | None:
        with (
            warnings.catch_warnings(action="ignore"),
            checkpoint.allow_fresh_episodes(),
            contextlib.suppress(TypeError),  # Its state is no plain data.
        ):
            return digest(self._state(label))
        return None


def _is_stateful(value: object) -> bool:
    has_methods = all(hasattr(type(value), x) for x in ("state_dict", "load_state_dict"))
    return has_methods or isinstance(value, _GENERATORS)


def _is_small(value: object) -> bool:
    """Whether it could be a running average. Larger ones are batches, made anew in each round."""
    if isinstance(value, Tensor) or (isinstance(value, np.ndarray) and not value.dtype.hasobject):
        return math.prod(value.shape) <= 1024
    return isinstance(value, int | float | np.number)


def _keys_of_objects(value: object) -> list[Any]:
    """The keys of a container of networks, optimisers or agents. Of any other, none."""
    if not isinstance(value, dict | list | tuple) or len(value) > 1000:
        return []
    items = dict(value if isinstance(value, dict) else enumerate(value))
    is_data = all(isinstance(x, _DATA) and not _keys_of_objects(x) for x in items.values())
    return [] if is_data else list(items)


def _item(holder: Place, key: object) -> Place:
    def put(value: object) -> None:
        if holder.get()[key] is not value:  # A tuple's items can only be filled in place.
            holder.get()[key] = value

    return Place(lambda: holder.get()[key], put)


def _attribute(holder: Place, name: str, submodule: str = "") -> Place:
    def owner() -> object:
        return holder.get().get_submodule(submodule) if submodule else holder.get()

    return Place(lambda: vars(owner())[name], lambda x: vars(owner()).update({name: x}))


def _local(frame: FrameType, name: str) -> Place:
    def put(value: object) -> None:
        frame.f_locals[name] = value
        if sys.version_info < (3, 13):  # Where `f_locals` is only a copy, debuggers do this too.
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)

    return Place(lambda: frame.f_locals.get(name, MISSING), put)
