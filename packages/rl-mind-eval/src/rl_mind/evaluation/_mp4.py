"""Streaming frames into a new mp4 file."""

import contextlib
import itertools
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, cast

from rl_mind._common import require
from rl_mind.rendering._frames import Frame, check_fps


def write_mp4(frames: Iterable[Frame], directory: Path, fps: float) -> Path:
    """Write `[H, W, 3]` frames to the first free `rl-video-episode-<n>.mp4` in `directory`.

    Only one frame is in memory at a time, and a failure leaves no file behind.
    """
    check_fps(fps)
    ffmpeg: str = require("imageio_ffmpeg", "Recording a video").get_ffmpeg_exe()
    frames = iter(frames)
    first = next(frames)
    path = _claim_file(directory)
    try:
        _encode(ffmpeg, first, frames, path, fps)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return path


def _claim_file(directory: Path) -> Path:
    directory.mkdir(parents=True, exist_ok=True)
    numbers = itertools.count()
    while True:
        path = directory / f"rl-video-episode-{next(numbers)}.mp4"
        with contextlib.suppress(FileExistsError):
            path.touch(exist_ok=False)
            return path


def _encode(ffmpeg: str, first: Frame, rest: Iterator[Frame], path: Path, fps: float) -> None:
    # Not imageio_ffmpeg.write_frames: it ignores ffmpeg's exit status, so a full disk would pass.
    height, width, _ = first.shape
    source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {float(fps)} -i -"
    # Browsers play H.264 in yuv420p, which needs even sides.
    target = "-vcodec libx264 -preset veryfast -crf 18 -pix_fmt yuv420p -movflags +faststart"
    command = [ffmpeg, "-y", "-loglevel", "error", *source.split(), *target.split()]
    command += ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", str(path.resolve())]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log)
        complete = False
        try:
            for step, frame in enumerate(itertools.chain([first], rest)):
                if frame.shape != first.shape:
                    raise ValueError(
                        f"a video's frames must all have shape {first.shape}, "
                        f"got {frame.shape} at step {step}"
                    )
                try:
                    cast(IO[bytes], process.stdin).write(frame.tobytes())
                except OSError:  # A broken pipe, which is EINVAL on Windows. The log says why.
                    break
            else:
                complete = True
        finally:
            process.communicate()  # Closes the pipe, broken or not, and waits.
        if process.returncode != 0 or not complete:
            log.seek(0)
            raise OSError(f"ffmpeg could not write {path}: {log.read().decode(errors='replace')}")
