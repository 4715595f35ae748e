"""Fetch the MNIST training set without ever leaving a broken file behind."""

import hashlib
import os
import sys
import urllib.request
import uuid
from http.client import HTTPException
from pathlib import Path

from rl_mind.envs._checks import checked_float

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
CHECKSUMS = {
    "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
    "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
}
_MAX_BYTES = 32 << 20  # The larger file is under 10 MB.


def remedy(root: Path) -> str:
    """Say which files to put where."""
    return (
        f"Put {' and '.join(CHECKSUMS)} (from {MIRROR}; gzipped or not), or Keras' mnist.npz, in "
        f"{root}; or leave mnist_root out to use the 5,000 digits that come with the package."
    )


def download_mnist(
    root: str | os.PathLike[str], *, url: str | None = None, timeout: float = 30.0
) -> None:
    """Download the two files of the MNIST training set into `root`, unless they are there.

    A file gets its name only once its checksum is right, so it is safe to interrupt this or to run
    it in several processes at once. Progress goes to standard error.

    Args:
        root: The folder, made if need be. No file in it is overwritten.
        url: The address of a folder that holds the files; by default torchvision's mirror.
        timeout: Give up after this many seconds without an answer.

    Raises:
        OSError: A file could not be fetched, or is not the expected one.
    """
    folder = Path(root).expanduser().resolve()
    timeout = checked_float("timeout", timeout, (0.001, 86_400))
    missing = [name for name in CHECKSUMS if not (folder / name).exists()]
    for name, checksum in CHECKSUMS.items():
        if name not in missing and _md5((folder / name).read_bytes()) != checksum:
            raise OSError(f"{folder / name} is not MNIST's: move it away. {remedy(folder)}")
    for name in missing:
        source = f"{(url or MIRROR).rstrip('/')}/{name}"
        print(f"Downloading {source}", file=sys.stderr, flush=True)
        try:
            _fetch(source, folder / name, timeout)
        except (OSError, HTTPException) as error:
            raise OSError(f"Could not download {source}: {error}. {remedy(folder)}") from error


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()


def _fetch(source: str, target: Path, timeout: float) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with urllib.request.urlopen(source, timeout=timeout) as reply:
        data = reply.read(_MAX_BYTES)
    if _md5(data) != CHECKSUMS[target.name]:
        raise OSError(f"wrong checksum for its {len(data):,} bytes, which begin with {data[:16]!r}")
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.part")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
