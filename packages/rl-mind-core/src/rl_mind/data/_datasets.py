"""Experience in a file, in the format of a checkpoint."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rl_mind.checkpoint import CheckpointError, _archive
from rl_mind.core import TensorStruct
from rl_mind.core._plain import from_plain, to_plain
from rl_mind.data._batches import Episode

_NAME = "dataset"


def save_dataset(
    path: str | os.PathLike[str], data: TensorStruct | Iterable[Episode[Any, Any]]
) -> None:
    """Write any struct, or a list of episodes, to one file. It is replaced atomically."""
    state: object
    if isinstance(data, TensorStruct):
        state = to_plain(data)
    else:
        items = list(data) if isinstance(data, Iterable) else None
        if wrong := [data] if items is None else [x for x in items if not isinstance(x, Episode)]:
            raise TypeError(
                f"data must be a TensorStruct or a list of episodes, but has a "
                f"{type(wrong[0]).__name__}. Put it in a list, or join batches with cat."
            )
        state = [{name: to_plain(value) for name, value in vars(x).items()} for x in items or ()]
    _archive.write(Path(path), {_NAME: {"kind": _NAME, "state": state}})


def load_dataset(path: str | os.PathLike[str]) -> Any:
    """Return what `save_dataset` was given, on the CPU. Nothing is unpickled or imported.

    A struct whose class is not defined here, such as the action of another script, comes back as
    `make_struct` would make it, with the same fields.

    Raises:
        CheckpointError: The file is damaged, too new, or not a dataset.
    """
    record = _archive.read(Path(path), [_NAME], "save_dataset")[_NAME]
    try:
        if record["kind"] != _NAME:
            raise ValueError(f"it holds a checkpoint's {record['kind']}")
        state = record["state"]
        if not isinstance(state, list):
            return from_plain(state, strict=False)
        episodes = [{name: from_plain(x, strict=False) for name, x in own.items()} for own in state]
        return [Episode(**fields) for fields in episodes]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise CheckpointError(
            f"{path} is not a dataset ({error}). Give a file written by save_dataset."
        ) from error
