"""Replay of frame stacks."""

from collections.abc import Mapping
from typing import Any, Generic

import torch
from torch import Tensor

from rl_mind.core._actor import ActT
from rl_mind.core._interruption import complete
from rl_mind.core._plain import StateDict, check_settings
from rl_mind.data._batches import Rollout, Transitions
from rl_mind.data._frame_store import FrameStore
from rl_mind.data._ring import ReplayBuffer


class FrameStackBuffer(Generic[ActT]):
    """Samples what a `ReplayBuffer` would, but keeps each frame once, not `2 * n_stack` times.

    Args:
        capacity: The number of steps to keep, over all environments.
        n_stack: The number of frames in an observation `[n_stack, ...]`. The newest is the last.
        device: Where the steps live. By default, where the first rollout is.
        generator: A CPU generator for `sample`. By default, torch's global one.
    """

    def __init__(
        self,
        capacity: int | float,
        n_stack: int,
        *,
        device: torch.device | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        self._ring = ReplayBuffer[ActT](capacity, device=device, generator=generator)
        self._store = FrameStore(capacity, n_stack, device=device)
        self.capacity, self.n_stack = self._store.capacity, self._store.n_stack

    def __len__(self) -> int:
        return len(self._ring)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} of {self.capacity} steps)"

    def add(self, rollout: Rollout[ActT, Tensor]) -> None:
        """Copy in a `[T, B]` rollout of uint8 frame stacks: all of it or nothing."""
        packed, keep_frames = self._store._prepare_pack(rollout)
        rows = packed.flatten()
        steps = Transitions(rows.obs, rows.action, rows.reward, rows.next_obs, rows.terminated)
        complete(keep_frames, self._ring._prepare_write(steps))

    def sample(self, batch_size: int) -> Transitions[ActT, Tensor]:
        """Draw `[batch_size, ...]` steps uniformly, with replacement."""
        return self._store.unpack(self._ring.sample(batch_size))

    def rows(self) -> Transitions[ActT, Tensor]:
        """All the steps `[len(self), ...]`, oldest first, with their whole frame stacks."""
        return self._store.unpack(self._ring.rows())

    def state_dict(self) -> StateDict:
        """The steps and the frames (as views), and the buffer's own generator."""
        parts = {"ring": self._ring.state_dict(), "store": self._store.state_dict()}
        return {"capacity": self.capacity, "n_stack": self.n_stack, **parts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a buffer with the same settings."""
        check_settings(self, state, n_stack=self.n_stack, capacity=self.capacity)
        store = FrameStore(self.capacity, self.n_stack, device=self._store._device)
        store.load_state_dict(state["store"])
        self._ring.load_state_dict(state["ring"])
        self._store = store
