"""Running jobs in processes on this machine."""

import contextlib
import faulthandler
import gc
import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.connection import Connection
from typing import Any

from rl_mind._common import require

from ._job import Outcome
from ._workers import Surroundings, died, execute_packed

_LOKY = "joblib.externals.loky"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_SECONDS_TO_EXIT = 60


class LocalWorker:
    """A process of joblib's and a pipe to it, which take two descriptors.

    It is in no pool, because a pool that loses one process aborts the jobs of all.
    """

    _pipe: Connection
    _process: Any = None

    def start(self) -> None:
        if self._process is not None and self._process.is_alive():
            return
        self.stop(busy=False)
        try:
            loky = require(f"{_LOKY}.backend.process", "A sweep")
            self._pipe, theirs = multiprocessing.Pipe()
            with theirs, contextlib.ExitStack() as on_failure:
                on_failure.enter_context(self._pipe)
                args = theirs, os.getpid()
                process = loky.LokyProcess(target=_serve, args=args, env=_ONE_THREAD)
                process.start()
                on_failure.pop_all()
        except (OSError, UnboundLocalError) as error:  # loky's clean-up trips over the OSError.
            cause = error if isinstance(error, OSError) else error.__context__
            raise OSError(
                f"The sweep cannot start another process: {cause}. Lower n_jobs, or raise the "
                "limit on open files (ulimit -n) or processes (ulimit -u). Finished runs are "
                "stored, and the next call does the rest."
            ) from cause
        self._process = process

    def submit(self, setup: Surroundings, packed: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # `poll` reports the death.
            self._pipe.send((setup, packed))

    def poll(self) -> Outcome | None:
        # The pipe alone would not tell: the run's own children may hold it open.
        alive = self._process.is_alive()
        with contextlib.suppress(EOFError, OSError):
            if self._pipe.poll():
                outcome: Outcome = self._pipe.recv()
                return outcome
        if alive:
            return None
        code = self._process.exitcode
        return died(f"Signal {-code}: {signal.strsignal(-code)}" if code < 0 else f"Exit {code}")

    def stop(self, *, busy: bool) -> None:
        """End the process: an idle one leaves when its pipe closes."""
        process, self._process = self._process, None
        if process is None:
            return
        self._pipe.close()
        deadline = time.monotonic() + (0 if busy else _SECONDS_TO_EXIT)
        try:
            while process.is_alive() and time.monotonic() < deadline:
                time.sleep(0.01)
        finally:
            if process.is_alive():
                require(f"{_LOKY}.backend.utils", "A sweep").kill_process_tree(process)


def _serve(pipe: Connection, parent: int) -> None:
    """Execute the jobs that come down the pipe, and leave Ctrl-C to the sweep's process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    if os.name == "posix":  # Elsewhere a process's parent never changes.
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(execute_packed(*pipe.recv()))
            gc.collect()
    # As loky's own workers do: the idle pool of a run that used joblib would delay the exit.
    require(f"{_LOKY}.process_executor", "A sweep")._python_exit()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os._exit(1)
