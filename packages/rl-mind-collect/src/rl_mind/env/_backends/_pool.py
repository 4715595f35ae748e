"""Worker processes that either answer, or are all stopped with an error that says why."""

import contextlib
import multiprocessing
import pickle
import signal
import sys
import time
import warnings
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.util import Finalize
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from rl_mind.env._backends._worker import kill_group, serve
from rl_mind.env._recipe import Recipe

_SECONDS_TO_START = 120.0
_SECONDS_TO_DIE = 2.0
_SECONDS_BETWEEN_CHECKS = 0.2
_GUARD = (
    "Unless workers are forked, as they are by default on Linux, a script that starts them needs "
    'an `if __name__ == "__main__":` guard.'
)


@dataclass(frozen=True)
class _Worker:
    process: BaseProcess
    pipe: Connection
    running: Any  # A shared integer: the environment at work.


class Pool:
    """One process per share of the environments. `greetings` holds what each said once ready."""

    def __init__(self, recipe: Recipe, shares: Sequence[range], timeout: float | None) -> None:
        self._timeout = timeout
        self._workers: list[_Worker] = []
        # Unlike `weakref.finalize`, it also runs at the exit of a process that is itself a worker.
        self._stop = Finalize(self, _stop, (self._workers,), exitpriority=0)
        if isinstance(recipe.source, str) and recipe.source in gym.registry:
            # A spawned worker knows nothing of what this process registered.
            recipe = replace(recipe, source=gym.registry[recipe.source])
        try:
            for share in shares:
                self._workers.append(_start(recipe, share))
            patience = None if timeout is None else max(timeout, _SECONDS_TO_START)
            self.greetings = [_result(*reply) for reply in self._replies(patience)]
        except BaseException:
            self._stop()
            raise

    def ask(self, method: str, arguments: Sequence[tuple[Any, ...]] | None = None) -> list[Any]:
        """Call `method` on every worker's environments, with one tuple of arguments per worker."""
        if not self._stop.still_active():
            raise RuntimeError(
                "the workers have stopped, after close(), an error or an interruption. "
                "Build a new VecEnv."
            )
        # Pickled first, so that an argument that cannot be sent reaches no worker.
        requests = [
            pickle.dumps((method, own), pickle.HIGHEST_PROTOCOL)
            for own in arguments or [()] * len(self._workers)
        ]
        try:
            for worker, request in zip(self._workers, requests, strict=True):
                with contextlib.suppress(OSError):  # A dead worker is reported when we listen.
                    worker.pipe.send_bytes(request)
            if method not in ("call", "set_attr"):
                return [_result(*reply) for reply in self._replies(self._timeout)]
            replies = list(self._replies(self._timeout))
        except BaseException:
            # Unread replies would answer the next request.
            self._stop()
            raise
        # A mistyped attribute is no reason to lose the environments.
        return [_result(*reply) for reply in replies]

    def close(self) -> None:
        """Let the environments close, then end the processes."""
        if self._stop.still_active():
            try:
                self.ask("close")
            except (RuntimeError, TimeoutError) as error:
                warnings.warn(f"not every environment was closed: {error}", stacklevel=2)
            self._stop()

    def _replies(self, timeout: float | None) -> Iterator[tuple[_Worker, Any, str | None]]:
        deadline = None if timeout is None else time.monotonic() + timeout
        for worker in self._workers:
            try:
                self._wait_for(worker, timeout, deadline)
                result, failure = worker.pipe.recv()
            except TimeoutError:
                raise
            except (EOFError, OSError):  # On Windows, even polling a broken pipe raises.
                raise _death(worker) from None
            yield worker, result, failure

    @staticmethod
    def _wait_for(worker: _Worker, timeout: float | None, deadline: float | None) -> None:
        # A process that the worker itself started may hold the pipe open after it died.
        while not worker.pipe.poll(_SECONDS_BETWEEN_CHECKS):
            if not worker.process.is_alive() and not worker.pipe.poll():
                raise EOFError
            if deadline is not None and time.monotonic() > deadline:
                raise TimeoutError(
                    f"sub-environment {worker.running.value} gave no answer in "
                    f"{timeout:g} s. If it is only slow, raise worker_timeout."
                )


def _result(worker: _Worker, result: Any, failure: str | None) -> Any:
    if failure is not None:
        raise RuntimeError(
            f"sub-environment {worker.running.value} failed in its worker:\n\n{failure}"
        )
    return result


def _start_method() -> str:
    """The standard method that the user chose, else fork on Linux and spawn elsewhere."""
    # Python 3.14's default, forkserver, would need a `__main__` guard and a torch import per
    # worker. It cannot be told from a choice: any use of multiprocessing records the default.
    default = multiprocessing.get_all_start_methods()[0]
    chosen = multiprocessing.get_start_method(allow_none=True)
    # Not joblib's own method, which cannot pass shared memory on.
    if chosen != default and chosen in ("fork", "forkserver", "spawn"):
        return chosen
    return "fork" if sys.platform == "linux" else "spawn"


def _start(recipe: Recipe, share: range) -> _Worker:
    method = _start_method()
    context: Any = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    running = context.RawValue("q", share[0])
    # Follows the user's seeding without consuming any of their random numbers.
    seed = zlib.crc32(pickle.dumps((share[0], np.random.get_state())))  # noqa: NPY002
    get_recipe = CloudpickleWrapper(recipe)  # type: ignore[arg-type]
    process = context.Process(
        target=serve, args=(theirs, get_recipe, share, running, seed), daemon=True
    )
    # A new process is told the global method, and in joblib's workers that is one it lacks.
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(method, force=True)
    try:
        process.start()
    except (ConnectionError, EOFError) as error:
        raise RuntimeError(f"a worker died as it started. {_GUARD}") from error
    finally:
        multiprocessing.set_start_method(before, force=True)
        theirs.close()
    return _Worker(process, ours, running)


def _death(worker: _Worker) -> RuntimeError:
    worker.process.join(_SECONDS_TO_DIE)
    code = worker.process.exitcode
    cause = f"signal {-code}, {signal.strsignal(-code)}" if code and code < 0 else f"code {code}"
    return RuntimeError(
        f"the worker died ({cause}) at or after sub-environment {worker.running.value}. "
        f'Try backend="sync" to debug it. {_GUARD}'
    )


def _stop(workers: list[_Worker]) -> None:
    for worker in workers:
        worker.process.kill()
        kill_group(cast(int, worker.process.pid))
    for worker in workers:
        worker.process.join()
        worker.pipe.close()
