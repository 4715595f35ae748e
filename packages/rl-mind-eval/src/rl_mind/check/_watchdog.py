"""Ending a program that has stopped making progress."""

import contextlib
import ctypes
import signal
import threading
import time
from collections.abc import Callable, Iterator


class Stalled(BaseException):
    """Raised inside the program, at whatever line it has reached."""


@contextlib.contextmanager
def watchdog(progress: Callable[[], int | None], patience: float) -> Iterator[None]:
    """Raise `Stalled` in the block if `progress()` is None, or stands for `patience` seconds."""
    thread, done = threading.get_ident(), threading.Event()
    # A thread that sleeps or waits sees the exception only when a signal wakes it.
    can_wake = threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGURG")

    def watch() -> None:
        before, since = progress(), time.monotonic()
        while not done.wait(0.1):
            if (now := progress()) != before:
                before, since = now, time.monotonic()
            elif now is None or time.monotonic() - since > patience:
                # Again and again, since a bare `except` may swallow it.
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
