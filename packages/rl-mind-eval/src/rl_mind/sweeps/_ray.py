"""Running jobs on Ray, as plain tasks: its joblib back end gives no result before the last."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from types import ModuleType
from typing import Any

from rl_mind._common import require

from ._job import Outcome
from ._workers import Surroundings, Worker, died, execute_packed

# Some versions of Ray hide the GPUs from a task that reserves none. The first variable stops that
# for every kind of device, and the others do for versions that lack it.
_KEEP_GPUS = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1",
    "RAY_EXPERIMENTAL_NOSET_ROCR_VISIBLE_DEVICES": "1",
    "RAY_EXPERIMENTAL_NOSET_HIP_VISIBLE_DEVICES": "1",
}


class _RayWorker:
    _future: Future[Outcome]

    def __init__(self, ray: ModuleType, task: Any) -> None:
        self._ray, self._task = ray, task
        self._reference: Any = None

    def start(self) -> None:
        pass

    def submit(self, setup: Surroundings, packed: bytes) -> None:
        self._reference = self._task.remote(setup, packed)
        self._future = self._reference.future()

    def poll(self) -> Outcome | None:
        if not self._future.done():
            return None
        if error := self._future.exception():
            return died("".join(traceback.format_exception_only(error)))
        return self._future.result()

    def stop(self, *, busy: bool) -> None:
        if busy and self._reference is not None:
            self._ray.cancel(self._reference, force=True)


@contextlib.contextmanager
def ray_workers(count: int) -> Iterator[list[Worker]]:
    """Yield workers on the Ray that is connected, else on the one found, else on a new one."""
    ray = require("ray", 'backend="ray"')
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            # From RAY_ADDRESS or from `ray start`, as `ray.init()` would find it.
            address = ray._private.services.get_ray_address_from_environment(None, None)
            if address in (None, "local"):
                _start_private(ray)
            else:
                ray.init(address)
        environment = {"env_vars": _KEEP_GPUS}
        task = ray.remote(num_cpus=1, max_retries=0, runtime_env=environment)(execute_packed)
        yield [_RayWorker(ray, task) for _ in range(count)]


def _start_private(ray: ModuleType) -> None:
    """Start a Ray that listens on the loopback interface and contacts nothing outside.

    Ray has no options for this. Left alone it replaces 127.0.0.1 with the outward address, and
    its API server queries cloud metadata even with the dashboard and usage statistics off.
    """
    from unittest.mock import patch

    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init("local", include_dashboard=False, _node_ip_address="127.0.0.1")
