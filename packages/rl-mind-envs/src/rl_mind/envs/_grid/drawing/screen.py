"""Showing frames: in a window, or inline in a notebook."""

import importlib
import os
import struct
import sys
import zlib
from types import ModuleType
from typing import Any

import numpy as np

from rl_mind.envs._grid.drawing.picture import Frame


def import_extra(module: str, package: str, purpose: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error


class Screen:
    """Where `human` frames go. It opens on first use; a copy or a pickle of it starts closed."""

    def __init__(self) -> None:
        self._output: tuple[int, Any] | None = None  # A notebook's cell and its display handle.
        self._clock: Any = None  # Set while a window is open.
        self._dismissed = False

    def show(self, frame: Frame, fps: int) -> None:
        """Replace the picture on show with `frame`."""
        ipython = sys.modules.get("IPython")
        if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
            self._show_inline(frame, ipython.get_ipython().execution_count)
        elif not self._dismissed:
            self._show_in_window(frame, fps)

    def _show_inline(self, frame: Frame, cell: int) -> None:
        display = importlib.import_module("IPython.display")
        image = display.Image(data=_png(frame), format="png")
        # One picture per notebook cell, updated in place.
        if self._output is None or self._output[0] != cell:
            self._output = cell, display.display(image, display_id=True)
        else:
            self._output[1].update(image)

    def _show_in_window(self, frame: Frame, fps: int) -> None:
        # SDL would otherwise swallow SIGTERM.
        os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")
        pygame = import_extra("pygame", "pygame-ce", 'render_mode="human"')
        picture = pygame.surfarray.make_surface(frame.swapaxes(0, 1))
        window = pygame.display.get_surface()
        if window is None or window.get_size() != picture.get_size():
            pygame.display.init()
            pygame.display.set_caption("GridWorld")
            window = pygame.display.set_mode(picture.get_size())
        self._clock = self._clock or pygame.time.Clock()
        window.blit(picture, (0, 0))
        pygame.display.flip()
        self._clock.tick(fps)
        if pygame.event.get(pygame.QUIT):
            self.close()
            self._dismissed = True

    def close(self) -> None:
        """Close the window, if one is open."""
        if self._clock is not None:
            sys.modules["pygame"].display.quit()
        self._output = self._clock = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Screen, ()


def _png(frame: Frame) -> bytes:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    height, width, _ = frame.shape
    rows = np.pad(frame.reshape(height, -1), ((0, 0), (1, 0)))  # Each row begins with filter 0.
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(rows.tobytes(), 3), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
