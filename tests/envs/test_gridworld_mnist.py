"""The digits: the packaged sample, the readers, and the downloader against a loopback server."""

import gzip
import hashlib
import http.server
import io
import socket
import struct
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rl_mind.envs import GridWorldMnistEnv, download_mnist, load_mnist
from rl_mind.envs._mnist import download as downloader

IMAGES_NAME, LABELS_NAME = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
# Two real images of each digit, mirrored so that they cannot be mistaken for the packaged ones.
IMAGES, LABELS = load_mnist()[0][::-250, :, ::-1].copy(), load_mnist()[1][::-250].copy()


def idx(array, shape=None):
    shape = shape or array.shape
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape) + array.tobytes()


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def npz_claiming(shape):
    with (
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped,
        zipped.open("x_train.npy", "w") as f,
    ):
        np.lib.format.write_array_header_1_0(
            f, {"descr": "|u1", "fortran_order": False, "shape": shape}
        )
    return buffer.getvalue()


PLAIN = {IMAGES_NAME: idx(IMAGES), LABELS_NAME: idx(LABELS)}
ZIPPED = {f"{name}.gz": gzip.compress(data) for name, data in PLAIN.items()}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """Point the downloader at a loopback port on which nothing listens."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    checksums = {name: hashlib.md5(ZIPPED[name]).hexdigest() for name in downloader.CHECKSUMS}
    monkeypatch.setattr(downloader, "CHECKSUMS", checksums)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(downloader, "MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        yield


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body, kind = ZIPPED[self.path[1:]], "application/gzip"
        fault = self.server.fault if "images" in self.path else None
        if fault == "missing":
            return self.send_error(404)
        if fault == "html":
            body, kind = b"<html>Please log in</html>", "text/html"
        if fault == "corrupt":
            body = body[:100] + bytes(10) + body[110:]
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:200] if fault in ("truncated", "stalled") else body)
        if fault == "stalled":
            self.server.finished.wait(30)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(no_network, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.fault, server.finished = [], None, threading.Event()
        monkeypatch.setattr(downloader, "MIRROR", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_the_packaged_sample():
    images, labels = load_mnist()
    assert (images.shape, images.dtype) == ((5000, 28, 28), np.uint8)
    assert np.bincount(labels).tolist() == [500] * 10
    assert load_mnist()[0] is images and not images.flags.writeable
    # The labels belong to the images: the nearest class mean gets most of them right.
    flat = images.reshape(5000, -1).astype(np.float32)
    means = np.stack([flat[labels == digit].mean(axis=0) for digit in range(10)])
    assert ((flat @ means.T - (means**2).sum(axis=1) / 2).argmax(axis=1) == labels).mean() > 0.75


@pytest.mark.parametrize(("size", "offset"), [(12, 8), (15, 6), (28, 0)])
@pytest.mark.parametrize("flatten", [True, False])
def test_observations_are_centre_crops_from_the_folder(size, offset, flatten, tmp_path):
    write(tmp_path, PLAIN)
    env = GridWorldMnistEnv(mnist_root=str(tmp_path), image_size=size, flatten=flatten)
    seen = [env.reset(seed=seed)[0] for seed in range(20)]
    assert seen[0].shape == env.observation_space.shape == ((size**2,) if flatten else (size, size))
    crops = IMAGES[LABELS == 0, offset : offset + size, offset : offset + size]
    assert {obs.tobytes() for obs in seen} == {(c / np.float32(255)).tobytes() for c in crops}


@pytest.mark.parametrize(
    "settings",
    [
        {"n_colors": 8},
        {"image_size": 11},
        {"image_size": 29},
        {"digit_render_mode": "ascii"},
        {"flatten": "no"},
        {"mnist_root": 3},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))} must be"):
        GridWorldMnistEnv(**settings)


@pytest.mark.parametrize(
    "files",
    [
        PLAIN,
        ZIPPED,
        {f"MNIST/raw/{name}": data for name, data in ZIPPED.items()},
        {f"{name}.gz": data for name, data in PLAIN.items()},
        {name.replace("-idx", ".idx"): data for name, data in PLAIN.items()},
        {"mnist.npz": npz(x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:1], y_test=LABELS[:1])},
        {"mnist.npz": npz(x_train=np.asfortranarray(IMAGES), y_train=LABELS.astype(np.int64))},
    ],
    ids=["idx", "gz", "torchvision", "unzipped-gz", "dotted", "keras", "resaved"],
)
def test_layouts(files, tmp_path):
    write(tmp_path, files)
    np.testing.assert_equal(load_mnist(tmp_path), (IMAGES, LABELS))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (IMAGES_NAME, b"", "not an IDX file"),
        (IMAGES_NAME, b"<!DOCTYPE html><html>", "begins with b'<!DOCTYPE"),
        (IMAGES_NAME, idx(LABELS), "images must be"),
        (IMAGES_NAME, idx(IMAGES)[:-1], "size 15679"),
        (IMAGES_NAME, idx(IMAGES) + b"x", "size 15681"),
        (IMAGES_NAME, gzip.compress(idx(IMAGES))[:-20], "ended before"),
        (IMAGES_NAME, gzip.compress(idx(IMAGES))[:-8] + bytes(8), "CRC"),
        (IMAGES_NAME, idx(IMAGES, (4 * 10**9, 28, 28)), "cannot reshape"),
        (IMAGES_NAME, idx(IMAGES, (20, 10**9, 10**9)), "cannot reshape"),
        (LABELS_NAME, idx(LABELS[:-1]), r"\(19,\) for 20 images"),
        (LABELS_NAME, idx(LABELS + 1), "digits 0 to 9"),
        ("mnist.npz", b"<html>", "not a zip"),
        ("mnist.npz", npz(x_test=IMAGES), "x_train"),
        ("mnist.npz", npz(x_train=IMAGES / 255, y_train=LABELS), "uint8, got .* float64"),
        ("mnist.npz", npz(x_train=np.array([None]), y_train=LABELS), "Object arrays"),
        ("mnist.npz", npz_claiming((20, 28, 28)), "EOF"),
        ("mnist.npz", npz_claiming((10**15, 28, 28)), "allocate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_remedy(name, data, message, tmp_path):
    write(tmp_path, {name: data} if name == "mnist.npz" else {**PLAIN, name: data})
    with pytest.raises(ValueError, match=f"{name} is not usable.*{message}.*Put train-") as caught:
        GridWorldMnistEnv(mnist_root=tmp_path)
    assert f"in {tmp_path}" in str(caught.value)


def test_an_empty_folder_is_filled_once(server, tmp_path, capsys):
    GridWorldMnistEnv(mnist_root=tmp_path / "new")
    download_mnist(tmp_path / "new")
    assert contents(tmp_path / "new") == ZIPPED
    assert len(server.requests) == 2
    assert f"Downloading {downloader.MIRROR}{IMAGES_NAME}.gz" in capsys.readouterr().err
    np.testing.assert_equal(load_mnist(tmp_path / "new"), (IMAGES, LABELS))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("truncated", "its 200 bytes"),
        ("corrupt", "checksum"),
        ("html", "begin with b'<html>"),
        ("missing", "404"),
        ("stalled", "timed out"),
    ],
)
def test_a_bad_reply_leaves_nothing_broken(server, fault, message, tmp_path):
    server.fault = fault
    with pytest.raises(OSError, match=f"{message}.*Put train-"):
        download_mnist(tmp_path, timeout=1 if fault == "stalled" else 30)
    assert list(contents(tmp_path)) == [f"{LABELS_NAME}.gz"]
    server.fault = None
    download_mnist(tmp_path)
    assert contents(tmp_path) == ZIPPED


def test_no_more_of_a_reply_is_read_than_the_file_could_take(server, tmp_path, monkeypatch):
    monkeypatch.setattr(downloader, "_MAX_BYTES", 500)
    with pytest.raises(OSError, match="its 500 bytes"):
        download_mnist(tmp_path)


def test_an_interrupt_leaves_nothing(server, tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        download_mnist(tmp_path)
    assert contents(tmp_path) == {}


def test_concurrent_downloads(server, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(download_mnist, [tmp_path] * 4))
    assert contents(tmp_path) == ZIPPED


def test_a_foreign_file_is_neither_replaced_nor_completed(server, tmp_path):
    write(tmp_path, foreign := {f"{IMAGES_NAME}.gz": gzip.compress(idx(255 - IMAGES))})
    with pytest.raises(OSError, match="is not MNIST's"):
        load_mnist(tmp_path)
    assert (contents(tmp_path), server.requests) == (foreign, [])


def test_no_network_says_what_to_put_where_and_never_uses_the_sample(tmp_path):
    with pytest.raises(OSError, match="Could not download") as caught:
        GridWorldMnistEnv(mnist_root=tmp_path)
    assert all(part in str(caught.value) for part in (*ZIPPED, "mnist.npz", str(tmp_path)))
    assert contents(tmp_path) == {}
