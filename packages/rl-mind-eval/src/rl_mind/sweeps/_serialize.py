"""Sending a job to another process, with the parts of this one's set-up that it relies on."""

import contextlib
import importlib
import multiprocessing
import pickle
import sys
import traceback
from dataclasses import dataclass

from rl_mind._common import matmul_precision, require

from ._job import Job, Outcome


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
        """Set this process up likewise."""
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


def pack(job: Job) -> bytes:
    """Pickle a job; what a notebook or `__main__` defines goes by value."""
    try:
        return bytes(require("cloudpickle", "A sweep").dumps(job))
    except (pickle.PicklingError, TypeError, RuntimeError, ValueError) as error:
        raise TypeError(
            f"train, or the config {job.name!r}, cannot be sent to another process: {error}. "
            "Make files, writers and environments inside train, or pass n_jobs=1."
        ) from error


def execute_packed(setup: Surroundings, packed: bytes) -> Outcome:
    """Execute a job in a worker."""
    try:
        setup.apply()
        job: Job = pickle.loads(packed)
    except Exception:
        return traceback.format_exc()
    return job.execute()
