"""Worker processes that either answer, or are all stopped with an error that says why."""

import contextlib
import multiprocessing
import os
import pickle
import signal
import time
import warnings
import weakref
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from rl_mind.env._backends._worker import serve
from rl_mind.env._recipe import Recipe

_SECONDS_TO_START = 120.0
_SECONDS_TO_DIE = 2.0
_SECONDS_BETWEEN_CHECKS = 0.2


@dataclass(frozen=True)
class _Worker:
    process: BaseProcess
    pipe: Connection
    running: Any  # A shared integer: the copy at work.


class Pool:
    """One process per share of the copies. `greetings` holds what each said once ready."""

    def __init__(self, recipe: Recipe, shares: Sequence[range], timeout: float | None) -> None:
        self._timeout = timeout
        self._workers: list[_Worker] = []
        self._stop = weakref.finalize(self, _stop, self._workers, os.getpid())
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
        """Call `method` on every worker's copies, with one tuple of arguments per worker."""
        if not self._stop.alive:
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
        # A mistyped attribute is no reason to lose the copies.
        return [_result(*reply) for reply in replies]

    def close(self) -> None:
        """Let the copies close, then end the processes."""
        if self._stop.alive:
            try:
                self.ask("close")
            except (RuntimeError, TimeoutError) as error:
                warnings.warn(f"not every copy was closed: {error}", stacklevel=2)
            self._stop()

    def _replies(self, timeout: float | None) -> Iterator[tuple[_Worker, Any, str | None]]:
        deadline = None if timeout is None else time.monotonic() + timeout
        for worker in self._workers:
            # A process that the worker itself started may hold the pipe open after it died.
            while not worker.pipe.poll(_SECONDS_BETWEEN_CHECKS):
                if not worker.process.is_alive() and not worker.pipe.poll():
                    raise _death(worker)
                if deadline is not None and time.monotonic() > deadline:
                    raise TimeoutError(
                        f"copy {worker.running.value} of the environment gave no answer in "
                        f"{timeout:g} s. If it is only slow, raise worker_timeout."
                    )
            try:
                result, failure = worker.pipe.recv()
            except (EOFError, OSError):
                raise _death(worker) from None
            yield worker, result, failure


def _result(worker: _Worker, result: Any, failure: str | None) -> Any:
    if failure is not None:
        raise RuntimeError(
            f"copy {worker.running.value} of the environment failed in its worker:\n\n{failure}"
        )
    return result


def _start(recipe: Recipe, share: range) -> _Worker:
    # In joblib's workers the default start method is its own, which cannot pass shared memory on.
    methods = multiprocessing.get_all_start_methods()
    chosen = multiprocessing.get_start_method(allow_none=True)
    context: Any = multiprocessing.get_context(chosen if chosen in methods else methods[0])
    ours, theirs = context.Pipe()
    running = context.RawValue("q", share[0])
    # Follows the user's seeding without consuming any of their random numbers.
    seed = zlib.crc32(pickle.dumps((share[0], np.random.get_state())))  # noqa: NPY002
    get_recipe = CloudpickleWrapper(recipe)  # type: ignore[arg-type]
    process = context.Process(
        target=serve, args=(theirs, get_recipe, share, running, seed), daemon=True
    )
    process.start()
    theirs.close()
    return _Worker(process, ours, running)


def _death(worker: _Worker) -> RuntimeError:
    worker.process.join(_SECONDS_TO_DIE)
    code = worker.process.exitcode
    cause = f"signal {-code}, {signal.strsignal(-code)}" if code and code < 0 else f"code {code}"
    return RuntimeError(
        f"the worker died ({cause}) at or after copy {worker.running.value} of the environment. "
        'Try backend="sync" to debug it. On macOS and Windows, a script that starts workers '
        'needs an `if __name__ == "__main__":` guard.'
    )


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:
        return  # A forked process inherited the pool.
    for worker in workers:
        worker.process.kill()
    for worker in workers:
        worker.process.join()
        worker.pipe.close()
