"""Frames: getting them from an environment, and keeping them small."""

import io
import math
import os
import sys
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from rl_mind._common import require

Frame: TypeAlias = NDArray[np.uint8]

HistoryEntry: TypeAlias = tuple[int, bytes]
"""`(step, encoded frame)`; step 0 is the state after `reset`. A history is a list of them."""


def prepare_pygame() -> None:
    """Call before rendering."""
    # pygame would take over SIGTERM, and a kernel could not be stopped.
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Looking for a screen prints errors.


def check_fps(fps: float) -> None:
    if not 0 < fps < math.inf:
        raise ValueError(f"fps must be a positive number of frames per second, got {fps!r}")


def as_rgb(frame: object) -> Frame:
    """Check a rendered frame and give it as `[H, W, 3]`, without its alpha channel."""
    if frame is None:
        raise ValueError(
            "frame must be an image, got None: make the environment with render_mode='rgb_array'"
        )
    array = np.asarray(frame)
    pixels = array[..., None] if array.ndim == 2 else array
    is_image = pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4) and pixels.size > 0
    if not is_image or pixels.dtype != np.uint8:
        raise ValueError(
            "frame must be a uint8 array [H, W], [H, W, 3] or [H, W, 4] (scale floats to 0..255), "
            f"got {array.dtype} of shape {array.shape}"
        )
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3]


def encode_frame(frame: Frame) -> bytes:
    """Compress a uint8 frame (`[H, W]`, `[H, W, 3]` or `[H, W, 4]`) to WebP.

    Drawings of up to 256 colours are kept exactly. Richer pictures are compressed with loss,
    as they would take many times the memory.
    """
    image = require("PIL.Image", "Encoding frames").fromarray(as_rgb(frame))
    is_drawing = image.getcolors(256) is not None
    data = io.BytesIO()
    # Without loss, `quality` is the effort spent on compression.
    image.save(data, "webp", lossless=is_drawing, quality=0 if is_drawing else 80, method=1)
    return data.getvalue()


def decode_frame(data: bytes) -> Frame:
    """The uint8 `[H, W, 3]` array of an encoded frame."""
    with require("PIL.Image", "Decoding frames").open(io.BytesIO(data)) as image:
        return np.array(image.convert("RGB"))
