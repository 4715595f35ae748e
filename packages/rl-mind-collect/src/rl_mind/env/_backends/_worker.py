"""What runs inside a worker process."""

import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

import torch

from rl_mind.env._backends._sync import SyncCopies
from rl_mind.support import reseed_generators


def serve(pipe: Connection, get_recipe: Any, indices: range, running: Any, seed: int) -> None:
    """Build the copies `indices`, then answer `(method, arguments)` requests until `close`.

    Each reply is `(result, None)` or `(None, traceback)`. The shared integer `running` always
    holds the copy at work, so that the parent can name it if this process hangs or dies.
    """
    # Ctrl-C is for the parent, which may want to save our state first.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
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
            reply = (getattr(copies, method)(*arguments), None)
            pipe.send_bytes(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
        except Exception:
            pipe.send((None, traceback.format_exc()))


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
