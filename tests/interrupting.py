"""Pressing Ctrl-C at a chosen line of the library."""

import itertools
import sys
from pathlib import Path

LIBRARY = str(Path(__file__).parents[1] / "packages")


def interrupted(call, line):
    """Run `call`, with Ctrl-C at the `line`-th line that the library runs. Say if it got there."""
    lines = itertools.count()

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(LIBRARY):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(earlier)
    return False


def interrupted_at_each_line(make, use):
    """Yield a new `make()` after each place at which `use` of it can be interrupted."""
    for line in itertools.count():
        subject = make()
        if not interrupted(lambda: use(subject), line):  # noqa: B023
            assert line > 0
            return
        yield subject
