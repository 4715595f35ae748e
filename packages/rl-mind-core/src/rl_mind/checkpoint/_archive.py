"""The checkpoint file: a zip archive of one JSON manifest and `.npy` arrays."""

import glob
import json
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.core._interruption import atomic_write

from ._codec import decode, encode

FORMAT = "rl-mind checkpoint"
VERSION = 1
_MANIFEST = "manifest.json"
_SAVE = "checkpoint.save"


class CheckpointError(ValueError):
    """A checkpoint is damaged, foreign or too new, or does not fit the objects given."""


def write(path: Path, records: Mapping[str, Mapping[str, Any]]) -> None:
    """Replace `path`, atomically, by an archive of the named records of plain data."""
    arrays: dict[str, NDArray[Any]] = {}

    def store(array: NDArray[Any]) -> str:
        member = f"arrays/{len(arrays)}.npy"
        arrays[member] = array
        return member

    objects = {
        name: {key: encode(value, name, store) for key, value in record.items()}
        for name, record in records.items()
    }
    manifest = json.dumps({"format": FORMAT, "version": VERSION, "objects": objects})
    path = path.resolve()
    if path.is_dir():
        raise IsADirectoryError(f"path must name a file, but {path} is a folder.")
    # Left by killed saves. They go first, as they may be what fills the disk.
    for stale in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
        stale.unlink(missing_ok=True)
    try:
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest, zipfile.ZIP_DEFLATED, 1)
            for member, array in arrays.items():
                with archive.open(member, "w", force_zip64=True) as stream:
                    np.save(stream, array, allow_pickle=False)
    except ValueError as error:
        # `ZipFile` will not close around an entry that Ctrl-C has left open, and would hide it.
        if isinstance(error.__context__, KeyboardInterrupt):
            raise error.__context__ from None
        raise


def read(path: Path, names: Iterable[str], writer: str = _SAVE) -> dict[str, dict[str, Any]]:
    """Return the named records, whose checksums have been verified. Errors name their `writer`."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            raise _foreign(path, writer)
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_records(archive, path, names, writer)
        except (CheckpointError, MemoryError):
            raise
        except Exception as error:  # Damage surfaces as almost any error of zipfile or NumPy.
            raise CheckpointError(
                f"{path} is truncated or damaged ({error}). Use another copy of it."
            ) from error


def _read_records(
    archive: zipfile.ZipFile, path: Path, names: Iterable[str], writer: str
) -> dict[str, dict[str, Any]]:
    manifest = json.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        raise _foreign(path, writer)
    if manifest["version"] > VERSION:
        raise CheckpointError(
            f"{path} has format version {manifest['version']}, and this release reads up to "
            f"version {VERSION}. Upgrade rl-mind-core."
        )

    def fetch(member: str) -> NDArray[Any]:
        with archive.open(member) as stream:
            array: NDArray[Any] = np.lib.format.read_array(stream, allow_pickle=False)
            if stream.read():  # The checksum is verified on reaching the end.
                raise ValueError(f"{member} is longer than its header says")
        return array

    objects = manifest["objects"]
    records = {}
    for name in names:
        if name not in objects and writer != _SAVE:
            raise _foreign(path, writer)
        if name not in objects:
            held = ", ".join(other for other in objects if other.isidentifier())
            raise CheckpointError(
                f"{path} holds nothing named {name!r}. Use the names given to save: {held}."
            )
        records[name] = {key: decode(value, fetch) for key, value in objects[name].items()}
    return records


def _foreign(path: Path, writer: str) -> CheckpointError:
    kind = "checkpoint" if writer == _SAVE else "dataset"
    return CheckpointError(
        f"{path} is not an rl-mind {kind}. Give a file written by {writer} "
        "(one written by torch.save opens with torch.load)."
    )
