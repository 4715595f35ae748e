"""Policies that bound the memory of a history."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from rl_mind._shared_core import whole_number
from rl_mind.rendering._frames import Frame, HistoryEntry, encode_frame


class Trimmer(ABC):
    """Decides which frames a history keeps. It is called after each new frame."""

    @abstractmethod
    def trim(self, history: Sequence[HistoryEntry]) -> Sequence[HistoryEntry]:
        """The entries to keep, in order. `history` itself is left as it is."""


class WindowTrimmer(Trimmer):
    """Keeps the last `size` frames."""

    def __init__(self, size: int) -> None:
        self.size = whole_number("size", size)

    def trim(self, history: Sequence[HistoryEntry]) -> Sequence[HistoryEntry]:
        return history[-self.size :]


class DecimateTrimmer(Trimmer):
    """Thins a history by a stride whenever it grows past `capacity`.

    The first frame always stays. Old frames are thinned again and again, so the recent past is
    kept in the most detail.

    Args:
        capacity: The number of frames above which the history is thinned.
        keep_ratio: The share that one thinning keeps. The stride is the whole number nearest
            to `1 / keep_ratio`, and at least 2.
    """

    def __init__(self, capacity: int, keep_ratio: float = 0.5) -> None:
        if not 0 < keep_ratio < 1:
            raise ValueError(f"keep_ratio must be strictly between 0 and 1, got {keep_ratio!r}")
        self.capacity = whole_number("capacity", capacity)
        self.stride = max(2, round(1 / keep_ratio))

    def trim(self, history: Sequence[HistoryEntry]) -> Sequence[HistoryEntry]:
        return history[:: self.stride] if len(history) > self.capacity else history


def extended(
    history: Sequence[HistoryEntry], step: int, frame: Frame, trimmer: Trimmer | None
) -> list[HistoryEntry]:
    """A new history: `history` and `frame`, trimmed."""
    longer = [*history, (step, encode_frame(frame))]
    return longer if trimmer is None else list(trimmer.trim(longer))
