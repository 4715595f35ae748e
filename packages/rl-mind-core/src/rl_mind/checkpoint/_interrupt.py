"""Holding Ctrl-C back until the training loop reaches a point where it can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def defer_interrupt() -> Iterator[threading.Event]:
    """Delay Ctrl-C and SIGTERM to the end of the block, and yield an event that they set.

    A `KeyboardInterrupt` can strike in the middle of an update, and what is saved then does not
    resume exactly. Test the event between iterations instead, and save inside the block:

        with checkpoint.defer_interrupt() as interrupted:
            while collector.steps < total and not interrupted.is_set():
                ...
            checkpoint.save(path, **objects)

    The signal takes its usual effect when the block ends, and a second one does so at once.
    Outside the main thread, which alone receives signals, the event is never set.
    """
    interrupted = threading.Event()
    received: list[int] = []
    previous = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if (handler := signal.getsignal(number)) not in (signal.SIG_IGN, None)
        and threading.current_thread() is threading.main_thread()
    }

    def restore_handlers() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: FrameType | None) -> None:
        restore_handlers()
        received.append(number)
        interrupted.set()

    for number in previous:
        signal.signal(number, note)
    try:
        yield interrupted
    finally:
        restore_handlers()
    if received:
        signal.raise_signal(received[0])
