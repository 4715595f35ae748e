"""A ring buffer's part in checkpoints."""

from collections.abc import Mapping
from typing import Any

import torch

from rl_mind.core._plain import StateDict, check_settings, from_plain, to_plain
from rl_mind.core._tree import count_rows
from rl_mind.data._storage import device_of, storage_holding


class SavedRing:
    """Gives a `RingBuffer` its `state_dict` and `load_state_dict`."""

    capacity: int
    _storage: Any
    _size: int
    _pos: int
    # Defaults for buffers pickled by rl-mind 0.4.0, which has neither.
    _device: torch.device | None = None
    _generator: torch.Generator | None = None
    _is_restored = False  # A checkpoint's rows are on the CPU, until a batch shows where they go.

    def state_dict(self) -> StateDict:
        """The filled rows (as views), the write position and the buffer's own generator."""
        rows = None if self._storage is None else self._storage[: self._size]
        return {
            "capacity": self.capacity,
            "position": self._pos,
            "rows": to_plain(rows),
            "generator": None if self._generator is None else self._generator.get_state(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a buffer of the same capacity."""
        check_settings(self, state, capacity=self.capacity)
        if (state["generator"] is None) != (self._generator is None):
            raise ValueError(
                "only one of the saved buffer and this one has a generator of its own. "
                "Build it as in the run that saved the state."
            )
        rows, position = from_plain(state["rows"]), int(state["position"])
        size = 0 if rows is None else count_rows(rows)
        device = self._device or device_of(self._storage)
        storage = storage_holding(rows, self.capacity, device) if size else None
        if self._generator is not None:
            self._generator.set_state(state["generator"])
        self._storage, self._size, self._pos = storage, size, position
        self._is_restored = True
