"""Read MNIST from the layouts in which people have it."""

import gzip
import math
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import resources
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.envs._checks import read_only
from rl_mind.envs._mnist.download import download_mnist, remedy

Bytes = NDArray[np.uint8]

_MAX_IMAGES = 100_000  # MNIST has 70,000 in all.
_IMAGE = (28, 28)


def load_mnist(root: str | os.PathLike[str] | None = None) -> tuple[Bytes, Bytes]:
    """Return read-only uint8 `(N, 28, 28)` images and `(N,)` labels, read once per process.

    Args:
        root: None for the 5,000 digits that come with the package. Otherwise a folder with the
            training set, as IDX files (gzipped or not, there or in `MNIST/raw`) or Keras'
            `mnist.npz`. If it has neither, the IDX files are downloaded there.

    Raises:
        ValueError: A file is damaged, or is not MNIST.
        OSError: The files are absent and could not be downloaded.
    """
    return _load(resolved_root(root))


def resolved_root(root: str | os.PathLike[str] | None) -> Path | None:
    """Return `root` as an absolute path, so that a change of directory does not move it."""
    if root is not None and not isinstance(root, str | os.PathLike):
        raise ValueError(f"mnist_root must be a folder's path or None, got {root!r}")
    return None if root is None else Path(root).expanduser().resolve()


@cache
def _load(root: Path | None) -> tuple[Bytes, Bytes]:
    if root is None:
        with resources.as_file(resources.files("rl_mind.envs._mnist") / "sample.npz") as sample:
            return _read(sample, sample)
    if root.is_file():
        raise ValueError(f"mnist_root must be a folder, got the file {root}: pass {root.parent}")
    if (files := _find(root)) is None:
        download_mnist(root)
        return _load(root)
    return _read(*files)


def _find(root: Path) -> tuple[Path, Path] | None:
    """Return the files that hold the images and the labels."""
    for folder in (root, root / "MNIST" / "raw", root / "raw"):
        images, labels = (
            [
                path
                for suffix in (".gz", "")
                for dash in "-."
                if (path := folder / f"train-{kind}{dash}idx{rank}-ubyte{suffix}").is_file()
            ]
            for kind, rank in (("images", 3), ("labels", 1))
        )
        if images and labels:
            return images[0], labels[0]
    return (root / "mnist.npz",) * 2 if (root / "mnist.npz").is_file() else None


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, KeyError, zlib.error, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not usable as MNIST: {error}. {remedy(path.parent)}") from None


def _read(images_path: Path, labels_path: Path) -> tuple[Bytes, Bytes]:
    is_npz = images_path.suffix == ".npz"
    with _errors_naming(images_path):
        images = _npz(images_path, "x_train", _IMAGE) if is_npz else _idx(images_path, _IMAGE)
    with _errors_naming(labels_path):
        labels = _npz(labels_path, "y_train", ()) if is_npz else _idx(labels_path, ())
        if len(labels) != len(images):
            raise ValueError(f"it has {len(labels):,} labels for {len(images):,} images")
        if (found := np.unique(labels).tolist()) != list(range(10)):
            raise ValueError(f"its labels must be the digits 0 to 9, got {found[:12]}")
    return read_only(images), read_only(labels.astype(np.uint8))


def _idx(path: Path, item: tuple[int, ...]) -> NDArray[Any]:
    with path.open("rb") as raw:
        # Go by content: browsers unzip files and leave their name.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        rank = 1 + len(item)
        header = file.read(4 + 4 * rank)
        if len(header) < 4 + 4 * rank or header[:4] != bytes([0, 0, 8, rank]):
            kind = "images" if item else "labels"
            raise ValueError(f"it is not an IDX file of {kind}, as it begins with {header!r}")
        shape = struct.unpack(f">{rank}I", header[4:])
        return _body(file, shape, item, np.dtype(np.uint8)).reshape(shape)


def _npz(path: Path, name: str, item: tuple[int, ...]) -> NDArray[Any]:
    # `np.load` would allocate whatever size the header claims.
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran_order, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype != np.uint8 and (item or dtype.kind not in "iu"):
            raise ValueError(f"its {name} must be uint8, got {dtype}")
        return _body(file, shape, item, dtype).reshape(shape, order="F" if fortran_order else "C")


def _body(
    file: IO[bytes] | gzip.GzipFile,
    shape: tuple[int, ...],
    item: tuple[int, ...],
    dtype: np.dtype[Any],
) -> NDArray[Any]:
    """Read the flat array that a header announces, if it is believable."""
    if not shape or shape[1:] != item or not 0 < shape[0] <= _MAX_IMAGES:
        raise ValueError(
            f"its header claims shape {shape}, not 1 to {_MAX_IMAGES:,} entries of shape {item}"
        )
    size = math.prod(shape) * dtype.itemsize
    data = file.read(size + 1)  # Reading to the end also verifies the archive's own checksum.
    if len(data) != size:
        found = "more" if len(data) > size else f"only {len(data):,}"
        raise ValueError(f"its header announces {size:,} bytes but it holds {found}")
    return np.frombuffer(data, dtype)
