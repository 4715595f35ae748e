"""Checking a file, in a process of its own and in a copy of its folder."""

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rl_mind._common import UsageError, checked_seed, is_integer

from ._findings import finding
from ._report import Finding, Report

if TYPE_CHECKING:
    from ._contract import Actions


def check_file(
    path: str | os.PathLike[str],
    actions: "Actions | None" = None,
    *,
    args: Sequence[str] = (),
    seed: int = 0,
    steps: int | None = None,
    patience: float = 30.0,
    timeout: float | None = None,
) -> Report:
    """Check a script or a notebook, as `rl-mind check` does. The file **is run**.

    It runs in another process, in a temporary copy of its folder. That is no sandbox.

    Args:
        path: Any PyTorch program on Gymnasium or the old `gym`. Or a file whose `train` takes a
            `Task`. Or an example, edited or not, which is trained with the defaults of its
            `Config` and the task's `env`, `seed`, `steps` and `gamma`.
        actions: The kind of action space for a `train`. By default, each kind that it starts on.
        args: A script's command-line arguments.
        seed: As for `check`.
        steps: As for `check`.
        patience: As for `check`.
        timeout: The seconds after which the whole check is given up.

    Raises:
        UsageError: If the file cannot be checked, as when it needs a module that is missing.
        TimeoutError: If `timeout` ran out.
    """
    refuse_bad_options(actions, steps, patience, timeout)
    job: dict[str, object] = {"path": str(path), "actions": actions, "args": [*map(str, args)]}
    # JSON, and the wait for a process, take no NumPy numbers.
    job |= {"seed": checked_seed(seed), "steps": steps and int(steps)}
    job["patience"], timeout = (x and float(x) for x in (patience, timeout))
    try:
        Path(path).open("rb").close()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    with tempfile.TemporaryDirectory(prefix="rl-mind-", ignore_cleanup_errors=True) as folder:
        try:
            status = _run_worker(json.dumps(job | {"folder": folder}), folder, timeout)
        except subprocess.TimeoutExpired:
            message = f"{path} was stopped after {timeout:g} seconds. Raise the timeout."
            raise TimeoutError(message) from None
        if not Path(folder, "work").exists() and not Path(folder, "report.json").exists():
            command = f"python -c 'import {__package__}._worker'"
            raise UsageError(f"The check's process did not start. To see why, run: {command}")
        if not (result := Path(folder, "report.json")).exists():
            return Report((finding("crash process", status=status),))
        fields = json.loads(result.read_bytes())
    if "error" in fields:
        reason = UsageError(fields["error"])  # A class's table shows it without the path.
        raise UsageError(f"{path} cannot be checked. {reason}") from reason
    findings = tuple(Finding(**each) for each in fields.pop("findings"))
    return Report(findings, **{name: tuple(texts) for name, texts in fields.items()})


def refuse_bad_options(
    actions: str | None, steps: int | None, patience: float | None, timeout: float | None
) -> None:
    if actions not in (None, "discrete", "continuous"):
        raise UsageError(f"actions must be 'discrete' or 'continuous', got {actions!r}")
    if steps is not None and not (is_integer(steps) and int(steps) >= 1):
        raise UsageError(f"steps must be a whole number of at least 1, got {steps!r}")
    for name, seconds in (("patience", patience), ("timeout", timeout)):
        if seconds is not None and not 0.1 <= seconds < math.inf:
            raise UsageError(f"{name} must be a number of at least 0.1 seconds, got {seconds!r}")


def _run_worker(job: str, folder: str, timeout: float | None) -> int:
    """Give its exit status. It ends by itself if this process dies, since its input closes."""
    variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), folder)
    variables |= {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "PYTHONHASHSEED": "0"}
    variables |= {"SDL_VIDEODRIVER": "dummy", "PYTHONDONTWRITEBYTECODE": "1"}
    with subprocess.Popen(
        # With -P, a file such as random.py in the current folder is not taken for a library.
        [sys.executable, "-P", "-m", f"{__package__}._worker", job],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | variables,
        start_new_session=True,
    ) as worker:
        try:
            return worker.wait(timeout)
        finally:
            worker.kill()
            with contextlib.suppress(OSError, AttributeError):  # Windows has no process groups.
                os.killpg(worker.pid, signal.SIGKILL)
