"""Ending a program that has stopped making progress."""

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable, Iterator


class Stalled(BaseException):
    """Raised inside the program, at whatever line it has reached."""


@contextlib.contextmanager
def watchdog(progress: Callable[[], int], patience: float) -> Iterator[None]:
    """Raise `Stalled` in the block once `progress()` has stood still for `patience` seconds."""
    thread, done = threading.get_ident(), threading.Event()
    # A thread that sleeps or waits sees the exception only when a signal wakes it.
    can_wake = threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGURG")

    def watch() -> None:
        before, still = progress(), 0
        while not done.wait(min(patience / 10, 3600)):
            now = progress()
            before, still = now, still + 1 if now == before else 0
            if still >= 10:
                raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
                raise_in(ctypes.c_ulong(thread), ctypes.py_object(Stalled))
                if can_wake:
                    signal.pthread_kill(thread, signal.SIGURG)

    with contextlib.ExitStack() as stack:
        if can_wake:
            handler = signal.signal(signal.SIGURG, lambda *_: None)
            stack.callback(signal.signal, signal.SIGURG, handler or signal.SIG_DFL)
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        yield
