"""A rehearsal: the first few updates of a training, run only to look at, and leaving no file."""

from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Rehearsal:
    """Counts the optimisers' steps, and the batches collected since the first of those."""

    folder: Path
    updates: int = 0
    batches: int = 0

    @property
    def is_over(self) -> bool:
        # Some leaks, such as a shared normaliser's, show only in the next round of updates.
        return self.updates >= (16 if self.batches >= 2 else 512)


REHEARSAL: ContextVar[Rehearsal | None] = ContextVar("rehearsal", default=None)


def rehearsal_folder() -> Path | None:
    """In a rehearsal, which must neither save nor resume, a folder that goes when it ends."""
    rehearsal = REHEARSAL.get()
    return rehearsal.folder if rehearsal else None


def count_batch() -> None:
    """Tell the rehearsal, if there is one, that a batch has been collected."""
    if (rehearsal := REHEARSAL.get()) and rehearsal.updates:
        rehearsal.batches += 1
