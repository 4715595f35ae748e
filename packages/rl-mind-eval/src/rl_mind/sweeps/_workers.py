"""Handing jobs to other processes, with the parts of this one's set-up that they rely on."""

import contextlib
import importlib
import multiprocessing
import pickle
import sys
import time
import traceback
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rl_mind._common import matmul_precision, require

from ._job import Job, Outcome

# Sleeping between looks lets Ctrl-C through, which a wait on a lock does not on Windows.
_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Surroundings:
    """What `train` may rely on without naming it, so that pickling it would not bring along.

    Attributes:
        path: Where modules are imported from.
        dtype: The name of torch's default type.
        precision: That of torch's float32 matrix products, if it is known.
        start_method: How `multiprocessing` starts processes; `None` for the platform's way.
        modules: The imported modules that define environments, and may register them.
        specs: The pickled spec of each registered environment.
    """

    path: list[str]
    dtype: str
    precision: str | None
    start_method: str | None
    modules: set[str]
    specs: list[bytes]

    @classmethod
    def here(cls) -> "Surroundings":
        """Return this process's set-up, without importing torch or Gymnasium to do so."""
        cloudpickle = require("cloudpickle", "A sweep")
        torch, gymnasium = sys.modules.get("torch"), sys.modules.get("gymnasium")
        dtype = str(torch.get_default_dtype()).removeprefix("torch.") if torch else "float32"
        modules, specs = set(), []
        for spec in gymnasium.registry.values() if gymnasium else ():
            module = spec.entry_point.partition(":")[0] if isinstance(spec.entry_point, str) else ""
            if module in sys.modules and module != "__main__":
                modules.add(module)
            with contextlib.suppress(Exception):  # If a run needs it, that run will say so.
                specs.append(cloudpickle.dumps(spec))
        start_method = multiprocessing.get_start_method(allow_none=True)
        return cls(list(sys.path), dtype, matmul_precision(), start_method, modules, specs)

    def apply(self) -> None:
        import gymnasium
        import torch

        sys.path += [entry for entry in self.path if entry not in sys.path]
        torch.set_default_dtype(getattr(torch, self.dtype))
        if self.precision and self.precision != matmul_precision():
            torch.set_float32_matmul_precision(self.precision)
        multiprocessing.set_start_method(self.start_method, force=True)
        for module in self.modules:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
        for pickled in self.specs:
            with contextlib.suppress(Exception):
                spec = pickle.loads(pickled)
                gymnasium.registry[spec.id] = spec


def _pack(job: Job) -> bytes:
    """Pickle a job; what a notebook or `__main__` defines goes by value."""
    try:
        return bytes(require("cloudpickle", "A sweep").dumps(job))
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        raise TypeError(
            f"train, or the config {job.name!r}, cannot be sent to another process: {error}. "
            "Make files, writers and environments inside train, or pass n_jobs=1."
        ) from error


def execute_packed(setup: Surroundings, packed: bytes) -> Outcome:
    try:
        setup.apply()
        job: Job = pickle.loads(packed)
    except Exception:
        return traceback.format_exc()
    return job.execute()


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
    return f"The run's process died (out of memory, or a crash).\n{cause}"


def run_on(
    workers: Sequence[Worker], jobs: Sequence[Job]
) -> Generator[tuple[Job, Outcome], None, None]:
    """Yield each job's outcome as it ends. Closing the generator kills those still running."""
    setup = Surroundings.here()
    for job in {job.name: job for job in jobs}.values():
        _pack(job)  # Refused now rather than hours later.
    waiting, idle = deque(jobs), list(workers)
    running: dict[Worker, Job] = {}
    try:
        for worker in workers:
            worker.start()  # Likewise.
        while waiting or running:
            while waiting and idle:
                try:
                    idle[-1].start()
                except OSError:
                    while running:  # No run that is under way is lost.
                        yield from _ended(running, idle)
                    raise
                worker, job = idle.pop(), waiting.popleft()
                running[worker] = job
                worker.submit(setup, _pack(job))
            yield from _ended(running, idle)
    finally:
        with contextlib.ExitStack() as stack:
            for worker in workers:
                stack.callback(worker.stop, busy=worker in running)


def _ended(running: dict[Worker, Job], idle: list[Worker]) -> Iterator[tuple[Job, Outcome]]:
    """Yield the jobs that have ended, and move their workers to `idle`."""
    time.sleep(_POLL_SECONDS)
    for worker in list(running):
        if (outcome := worker.poll()) is not None:
            idle.append(worker)
            yield running.pop(worker), outcome
