"""Read MNIST from the layouts in which people have it."""

import gzip
import io
import os
import zipfile
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rl_mind.envs._checks import read_only
from rl_mind.envs._mnist.download import download_mnist, remedy

Bytes = NDArray[np.uint8]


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


def _read(images_path: Path, labels_path: Path) -> tuple[Bytes, Bytes]:
    try:
        images = _array(path := images_path, "x_train")
        if images.shape[1:] != (28, 28) or images.dtype != np.uint8:
            raise ValueError(f"images must be (N, 28, 28) uint8, got {images.shape} {images.dtype}")
        labels = _array(path := labels_path, "y_train")
        if labels.shape != images.shape[:1]:
            raise ValueError(f"it has labels of shape {labels.shape} for {len(images):,} images")
        if (found := np.unique(labels).tolist()) != list(range(10)):
            raise ValueError(f"its labels must be the digits 0 to 9, got {found[:12]}")
    except Exception as error:  # Damage surfaces as almost any error of gzip, zipfile or NumPy.
        raise ValueError(f"{path} is not usable as MNIST: {error}. {remedy(path.parent)}") from None
    return read_only(images), read_only(labels.astype(np.uint8))


def _array(path: Path, name: str) -> NDArray[Any]:
    """Return the array `name` of an npz file, or the one array of an IDX file."""
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            return np.asarray(np.load(io.BytesIO(archive.read(f"{name}.npy"))))
    data = path.read_bytes()
    if data.startswith(b"\x1f\x8b"):  # Go by content: browsers unzip files and leave their name.
        data = gzip.decompress(data)
    if not data.startswith(b"\0\0\x08"):
        raise ValueError(f"it is not an IDX file of bytes, as it begins with {data[:16]!r}")
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
