"""Running jobs side by side, each in a process that it shares with no other running job."""

import contextlib
import os
import signal
import threading
import time
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Protocol

from rl_mind._extras import require

from ._job import Job, Outcome
from ._serialize import Setup, execute_packed, pack

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class Worker(Protocol):
    """Runs one job at a time."""

    def submit(self, setup: Setup, packed: bytes) -> Future[Outcome]:
        """Start a job."""

    def stop(self, *, busy: bool) -> None:
        """Free what the worker holds, killing its job if `busy`. It can be used again."""


def run_on(
    workers: Sequence[Worker], jobs: Sequence[Job]
) -> Generator[tuple[Job, Outcome], None, None]:
    """Yield each job's outcome as it ends. Closing the generator kills those still running."""
    setup = Setup.here()
    for job in {job.name: job for job in jobs}.values():
        pack(job)  # Refused now rather than hours later.
    waiting, idle = deque(jobs), list(workers)
    running: dict[Future[Outcome], tuple[Worker, Job]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                job = waiting.popleft()
                worker = idle.pop()
                running[worker.submit(setup, pack(job))] = worker, job
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job = running.pop(future)
                idle.append(worker)
                if error := future.exception():
                    worker.stop(busy=False)
                    cause = "".join(traceback.format_exception_only(error))
                    yield job, f"The run's process died (out of memory, or a crash).\n{cause}"
                else:
                    yield job, future.result()
    finally:
        with contextlib.ExitStack() as stack:
            for worker in workers:
                stack.callback(worker.stop, busy=worker not in idle)


class LocalWorker:
    """A process of joblib's.

    Each has a pool of its own, because a pool that loses one process aborts the jobs of all.
    """

    def __init__(self) -> None:
        self._pool: Any = None

    def submit(self, setup: Setup, packed: bytes) -> Future[Outcome]:
        """Start a job."""
        if self._pool is None:
            self._pool = require("joblib.externals.loky", "A sweep").ProcessPoolExecutor(
                max_workers=1, initializer=_serve, initargs=(os.getpid(),), env=_ONE_THREAD
            )
        future: Future[Outcome] = self._pool.submit(execute_packed, setup, packed)
        return future

    def stop(self, *, busy: bool) -> None:
        """End the process."""
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=busy)


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the sweep's process, and do not outlive it if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os._exit(1)

    if os.name == "posix":  # Elsewhere a process's parent never changes.
        threading.Thread(target=watch, daemon=True).start()
