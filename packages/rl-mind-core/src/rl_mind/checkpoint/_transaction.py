"""Saving several objects, and loading all of them or none."""

import contextlib
import contextvars
import copy
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from rl_mind.core._generators import generator_states, restore_generators
from rl_mind.core._ownership import offering
from rl_mind.core._rehearsal import rehearsal_folder

from . import _archive
from ._archive import CheckpointError
from ._attributes import attributes_of, entry_of, learnt_attributes, unpacked
from ._codec import digest, same
from ._fresh import InexactResumeWarning
from ._handles import Handle, handle_of, module_state
from ._refilling import Filling, restore_attributes, restored
from ._state_dicts import check_state_dicts

_GENERATORS = "(global generators)"


def save(path: str | os.PathLike[str], /, **objects: object) -> None:
    """Write the objects, and torch's, NumPy's and Python's global generators, to one file.

    The file at `path` is replaced atomically: a kill or a full disk leaves the previous one whole.

    Args:
        path: The file to write. Missing folders are created.
        **objects: By name, anything with `state_dict` and `load_state_dict` (modules, optimisers,
            schedulers, buffers, collectors, evaluators); torch, NumPy or Python generators;
            tensors and arrays; and dicts, lists or mutable dataclasses of plain data, for the
            loop's own counters.

    Raises:
        TypeError: An object cannot be restored in place, or its state is not plain data.
    """
    if rehearsal_folder():
        return
    records = {name: handle.record() for name, handle in _handles(objects).items()}
    for name, obj in objects.items():
        if isinstance(obj, nn.Module) and (attributes := learnt_attributes(obj)):
            records[name]["contents"] = attributes
    _archive.write(Path(path), records)


def load(path: str | os.PathLike[str], /, **objects: object) -> None:
    """Restore, in place, the named objects and then the global generators. Nothing is unpickled.

    Once all have loaded, `obj.after_load(objects)` is called on each object that has this method,
    with the mapping of names to objects.

    Args:
        path: A file written by `save`.
        **objects: All or some of the names given to `save`, with objects built the same way.

    Raises:
        CheckpointError: The file is damaged, foreign or too new, does not fit an object, or holds
            an environment that cannot be restored. Every object is then as it was before. For
            fresh episodes in place of that last error, see `allow_fresh_episodes`.
    """
    contents = load_states(Path(path), objects)
    filling, left = Filling(objects.values()), []
    for name, obj in objects.items():
        if isinstance(obj, nn.Module):
            unfilled = restore_attributes(obj, contents.get(name, {}), filling)
            left += [f"{name}.{x}" for x in unfilled]
    if left:
        warnings.warn(
            f"{', '.join(left)} could not be saved, and is left as it was. Keep what training "
            "changes in numbers, tensors, arrays, dicts or lists.",
            InexactResumeWarning,
            stacklevel=2,
        )


def load_states(path: Path, objects: Mapping[str, object]) -> dict[str, Any]:
    """As `load`, but return the modules' plain attributes by name, rather than restore them."""
    if rehearsal_folder():
        return {}
    handles = _handles(objects)
    records = _archive.read(path, handles)
    for name, handle in handles.items():
        if mismatch := handle.mismatch(records[name]):
            raise CheckpointError(
                f"{path} does not fit {name!r}: {mismatch}. Build it as in the run that was "
                "saved. Nothing was changed."
            )
    check_state_dicts(objects, records)
    held = {name: x.get() for name, x in handles.items() if x.kind in ("dict", "list", "dataclass")}

    # Copied, since a state may be a view of the storage that loading overwrites.
    backups = {name: copy.deepcopy(handle.get()) for name, handle in handles.items()}
    touched: list[str] = []
    name = ""
    try:
        for name in sorted(objects, key=lambda name: _turn(objects[name])):
            touched.append(name)
            state = records[name].pop("state")
            with offering(x for x in tree_leaves(state) if isinstance(x, Tensor)):
                handles[name].put(state)
        for name in objects:
            _after_load(name, objects)
        name = _GENERATORS
        handles[name].put(records[name]["state"])
    except BaseException as error:
        # Outside any `allow_fresh_episodes`, so that an environment that stays changed is named.
        stuck = contextvars.Context().run(_roll_back, touched, handles, backups, objects)
        if not isinstance(error, Exception):
            raise
        outcome = "Nothing was changed."
        if stuck:
            outcome = f"Build {', '.join(stuck)} anew: the earlier state could not be put back."
        reason = error if isinstance(error, ValueError | RuntimeError) else repr(error)
        raise CheckpointError(f"Cannot load {name!r} from {path}: {reason}\n{outcome}") from error
    filling = Filling(objects.values())
    filling.taken |= {obj.data_ptr() for obj in objects.values() if isinstance(obj, Tensor)}
    for name, before in held.items():  # The program may have other names for what was in them.
        handles[name].put(restored(entry_of(handles[name].get(), set()), before, filling))
    _warn_of_attributes(objects, records)
    return {name: record["contents"] for name, record in records.items() if "contents" in record}


def read(path: str | os.PathLike[str], name: str) -> Any:
    """Return what `save` wrote under `name`, changing nothing, not even the global generators.

    To take weights alone: `actor.load_state_dict(checkpoint.read(path, "actor"))`.

    Returns:
        The object's `state_dict` if it has one, else its contents. Tensors are on the CPU.

    Raises:
        CheckpointError: The file is damaged, foreign or too new, or lacks that name.
    """
    record = _archive.read(Path(path), [name])[name]
    return module_state(record["state"]) if record["kind"] == "module" else record["state"]


def _handles(objects: Mapping[str, object]) -> dict[str, Handle]:
    if not objects:
        raise TypeError("No object was given. Name each one: (path, actor=actor, buffer=buffer).")
    handles = {name: handle_of(name, obj) for name, obj in objects.items()}
    handles[_GENERATORS] = Handle("global generators", generator_states, restore_generators)
    return handles


def _warn_of_attributes(objects: Mapping[str, Any], records: Mapping[str, Any]) -> None:
    """Older files hold only a digest of each container or array among a module's attributes."""
    differing = []
    for name, obj in objects.items():
        for key, saved in records[name].get("attributes", {}).items():
            path, _, attribute = key.rpartition(".")
            if saved != digest(_as_digested(attributes_of(obj).get(path, {}).get(attribute))):
                differing.append(f"{name}.{key}")
    if differing:
        warnings.warn(
            f"{', '.join(differing)}: not as when saved, and not restored, since this file is from "
            "a release that left out a module's plain attributes.",
            InexactResumeWarning,
            stacklevel=4,
        )


def _as_digested(entry: Any) -> Any:
    """`entry`, less the details that those files' digests lack."""
    match entry:
        case ("small", *packed):
            return "array", unpacked(*packed)
        case ("path", _):
            return ("fixed",)
        case ("deque" | "object" as kind, contents, _, *_):
            return kind, _as_digested(contents)
        case ("module", weights, attributes, _):
            return "module", weights, _as_digested(attributes)
        case dict():
            return {key: _as_digested(item) for key, item in entry.items()}
        case list() | tuple():
            return type(entry)(map(_as_digested, entry))
    return entry


def _turn(obj: object) -> int:
    """Environments load late, as only they may be impossible to put back.

    Whatever owns one loads later still: it would take a change after its own turn for outside use.
    """
    return 2 if hasattr(obj, "env") else 1 if hasattr(obj, "num_envs") else 0


def _after_load(name: str, objects: Mapping[str, object]) -> None:
    if hook := getattr(objects[name], "after_load", None):
        hook(dict(objects))


def _roll_back(
    names: Iterable[str],
    handles: Mapping[str, Handle],
    backups: Mapping[str, Any],
    objects: Mapping[str, object],
) -> list[str]:
    """Put the backups back, and return the names of the objects that stay changed."""
    stuck, restored = [], []
    for name in names:
        try:
            # An environment that refused its state, and is unchanged, may refuse its backup too.
            if not (_turn(objects[name]) and same(handles[name].get(), backups[name])):
                handles[name].put(backups[name])
                restored.append(name)
        except Exception:
            stuck.append(name)
    for name in restored:
        with contextlib.suppress(Exception):  # The hook may be what failed in the first place.
            _after_load(name, objects)
    handles[_GENERATORS].put(backups[_GENERATORS])
    return stuck
