"""Handing jobs to workers, each of which runs one at a time."""

import contextlib
import time
from collections import deque
from collections.abc import Generator, Sequence
from typing import Protocol

from ._job import Job, Outcome
from ._serialize import Surroundings, pack

# Sleeping between looks lets Ctrl-C through, which a wait on a lock does not on Windows.
_POLL_SECONDS = 0.02


class Worker(Protocol):
    """Runs one job at a time, in a process that it shares with no other running job."""

    def start(self) -> None:
        """Get ready for a job, or raise an `OSError` if the system has no room for one."""

    def submit(self, setup: Surroundings, packed: bytes) -> None:
        """Begin a job."""

    def poll(self) -> Outcome | None:
        """Return the job's outcome if it has ended."""

    def stop(self, *, busy: bool) -> None:
        """Free what the worker holds, killing its job if `busy`."""


def died(cause: str) -> Outcome:
    """Return the outcome of a job that lost its process."""
    return f"The run's process died (out of memory, or a crash).\n{cause}"


def run_on(
    workers: Sequence[Worker], jobs: Sequence[Job]
) -> Generator[tuple[Job, Outcome], None, None]:
    """Yield each job's outcome as it ends. Closing the generator kills those still running."""
    setup = Surroundings.here()
    for job in {job.name: job for job in jobs}.values():
        pack(job)  # Refused now rather than hours later.
    waiting, idle = deque(jobs), list(workers)
    running: dict[Worker, Job] = {}
    try:
        for worker in workers:
            worker.start()  # Likewise.
        while waiting:
            while waiting and idle:
                try:
                    idle[-1].start()
                except OSError:
                    while running:  # No run that is under way is lost.
                        yield from _ended(running, idle)
                    raise
                worker, job = idle.pop(), waiting.popleft()
                running[worker] = job
                worker.submit(setup, pack(job))
            yield from _ended(running, idle)
        while running:
            yield from _ended(running, idle)
    finally:
        with contextlib.ExitStack() as stack:
            for worker in workers:
                stack.callback(worker.stop, busy=worker in running)


def _ended(
    running: dict[Worker, Job], idle: list[Worker]
) -> Generator[tuple[Job, Outcome], None, None]:
    """Yield the jobs that have ended, and move their workers to `idle`."""
    time.sleep(_POLL_SECONDS)
    for worker in list(running):
        if (outcome := worker.poll()) is not None:
            idle.append(worker)
            yield running.pop(worker), outcome
