"""What runs inside a worker process."""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
import zlib
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch

from rl_mind._shared_core import reseed_generators
from rl_mind.env._backends._protocol import Seeds
from rl_mind.env._backends._sync import SyncCopies


def serve(pipe: Connection, get_recipe: Any, indices: range, running: Any, seed: int) -> None:
    """Build the environments `indices`, then answer `(method, arguments)` requests until `close`.

    Each reply is `(result, None)` or `(None, traceback)`. The shared integer `running` always
    holds the environment at work, so that the parent can name it if this process hangs or dies.
    """
    # Ctrl-C is for the parent, which may want to save our state first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # Only the parent needs to see a daemon here, and a daemon's environment could start no process.
    multiprocessing.current_process().daemon = False
    if sys.platform != "win32":
        os.setpgrp()  # For `kill_group`.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    # Forked workers would otherwise all draw the same global random numbers.
    reseed_generators(seed)

    def announce(index: int) -> None:
        running.value = index

    try:
        copies = SyncCopies(get_recipe.fn, indices, announce)
    except Exception:
        pipe.send((None, traceback.format_exc()))
        return
    spaces = (copies.single_observation_space, copies.single_action_space)
    pipe.send(((spaces, copies.metadata, copies.render_mode), None))
    method = ""
    while method != "close":
        try:
            method, arguments = pipe.recv()
        except (EOFError, OSError):
            return
        try:
            if method == "reset_some":
                _follow_seeds(seed, *arguments)
            reply = (getattr(copies, method)(*arguments), None)
            pipe.send_bytes(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
        except Exception:
            pipe.send((None, traceback.format_exc()))


def kill_group(worker_pid: int) -> None:
    """End a worker and the processes that its environments started. Windows has no such groups."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):  # None is left.
            os.killpg(worker_pid, signal.SIGKILL)


def _follow_seeds(base: int, seeds: Seeds, _options: object, mask: Sequence[bool]) -> None:
    """Make a seeded reset also decide what an environment draws from the global generators."""
    given = [int(seed) for seed in itertools.compress(seeds, mask) if seed is not None]
    if given:
        reseed_generators(zlib.crc32(repr(given).encode(), base))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        kill_group(os.getpid())
        os._exit(1)
