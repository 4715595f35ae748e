"""Keeping each frame of overlapping frame stacks once."""

import dataclasses
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rl_mind.core._checks import whole_number
from rl_mind.core._interruption import Commit, complete
from rl_mind.core._ownership import release
from rl_mind.core._plain import StateDict, check_settings
from rl_mind.core._resources import check_memory
from rl_mind.data._batches import Rollout, Transitions
from rl_mind.data._notes import check_rollout
from rl_mind.data._nstep import NStepTransitions
from rl_mind.data._storage import beside, empty_storage

RolloutT = TypeVar("RolloutT", bound=Rollout[Any, Tensor])
BatchT = TypeVar(
    "BatchT", bound=Transitions[Any, Tensor] | NStepTransitions[Any, Tensor] | Rollout[Any, Tensor]
)

_CHUNK_BYTES = 2**26  # A checkpoint's frames are read in parts, each freed once it is in place.


class FrameStore:
    """Swaps frame stacks for integers and back, so that any buffer can hold them cheaply.

    `FrameStackBuffer` is this and a ring. Use it directly for n-step or prioritised replay:

    ```py
    buffer.add(accumulator.push(store.pack(rollout)))
    batch = store.unpack(buffer.sample(32))
    ```

    Args:
        capacity: How many of the latest steps can be unpacked, over all environments. It must
            cover the buffer and the steps that an accumulator holds back.
        n_stack: The number of frames in an observation. The newest is the last.
        device: Where the frames live. By default, where the first rollout is.
    """

    # Every step adds one frame, the newest of its `next_obs`. Frames are numbered in the order of
    # `flatten()`, so those of one environment lie `B` apart. An observation's id is
    # `number * (n_stack + 1) + depth`: it ends with `depth` such frames, the last being `number`.
    # Before them come the last frames of the frame stack with which its episode started.

    _is_restored = False  # As for a `RingBuffer`.

    def __init__(
        self, capacity: int | float, n_stack: int, *, device: torch.device | str | None = None
    ) -> None:
        self.capacity = whole_number("capacity", capacity)
        self.n_stack = whole_number("n_stack", n_stack)
        self._device = None if device is None else torch.device(device)
        self._frames: Tensor | None = None  # A ring.
        self._count = 0
        self._latest = np.zeros(0, np.int64)  # `[B]`, the ids of the last `next_obs`.
        # By the number of an episode's first frame: its first frame stack, without repeated frames.
        self._starts: OrderedDict[int, tuple[Tensor, list[int]]] = OrderedDict()

    def pack(self, rollout: RolloutT) -> RolloutT:
        """Keep the frames of a `[T, B]` rollout, and return it with ids `[T, B]` in their place."""
        packed, commit = self._prepare_pack(rollout)
        complete(commit)
        return packed

    def unpack(self, batch: BatchT) -> BatchT:
        """`batch`, with frame stacks `[..., n_stack, *frame]` in place of its ids."""
        ids = np.array([batch.obs.numpy(force=True), batch.next_obs.numpy(force=True)])
        obs, next_obs = self._stacks(ids).unbind()
        return dataclasses.replace(batch, obs=obs, next_obs=next_obs)

    def state_dict(self) -> StateDict:
        """The frames, as views."""
        frames = self._frames
        rows = 1 if frames is None else max(_CHUNK_BYTES // frames[0].nbytes, 1)
        starts = list(self._starts.values())
        return {
            "capacity": self.capacity,
            "n_stack": self.n_stack,
            "frames": [] if frames is None else list(frames[: self._count].split(rows)),
            "count": self._count,
            "latest": torch.from_numpy(self._latest.copy()),
            "start_numbers": list(self._starts),
            "start_frames": torch.cat([kept for kept, _ in starts]) if starts else None,
            "start_orders": [order for _, order in starts],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a store with the same settings."""
        check_settings(self, state, capacity=self.capacity, n_stack=self.n_stack)
        latest, orders = state["latest"].numpy().copy(), state["start_orders"]
        frames, filled, starts = None, 0, OrderedDict()
        for chunk in state["frames"]:
            frames = self._new_ring(chunk, len(latest)) if frames is None else frames
            frames[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
            release(chunk)
        if frames is not None and orders:
            kept = state["start_frames"].split([order[-1] + 1 for order in orders])
            for number, own, order in zip(state["start_numbers"], kept, orders, strict=True):
                starts[number] = own.to(frames.device, copy=True), list(order)
        self._frames, self._count, self._latest = frames, state["count"], latest
        self._starts, self._is_restored = starts, True

    def _prepare_pack(self, rollout: RolloutT) -> tuple[RolloutT, Commit]:
        """Check `rollout`. Nothing changes until the function that comes with it is called."""
        self._check(rollout)
        obs, next_obs, (steps, n_envs) = rollout.obs, rollout.next_obs, rollout.terminated.shape
        # An episode goes on where the frames do. That needs no trust in flags, or in the order.
        goes_on = np.zeros((steps, n_envs), bool)
        goes_on[1:] = _same_stacks(obs[1:], next_obs[:-1])
        if self._frames is not None and steps:
            latest = self._stacks(self._latest[None]).to(obs.device)
            goes_on[:1] = _same_stacks(obs[:1], latest)
        numbers = self._count + np.arange(steps * n_envs).reshape(steps, n_envs)
        base, depths = self.n_stack + 1, np.zeros((steps, n_envs), np.int64)
        depth = self._latest % base if len(self._latest) else 0
        for time in range(steps):
            depths[time] = depth * goes_on[time]
            depth = np.minimum(depths[time] + 1, self.n_stack)
        ids = (numbers - n_envs) * base + depths
        next_ids = numbers * base + np.minimum(depths + 1, self.n_stack)
        packed = dataclasses.replace(
            rollout,
            obs=torch.from_numpy(ids).to(obs.device),
            next_obs=torch.tensor(next_ids, device=obs.device),
        )
        if not numbers.size:
            return packed, lambda: None

        newest = next_obs[:, :, -1].flatten(0, 1)
        frames = self._new_ring(newest, n_envs) if self._frames is None else self._frames
        if self._is_restored:
            frames = beside(frames, newest, self._device)
        newest, count = newest[-len(frames) :].to(frames.device), self._count + numbers.size
        places = torch.arange(count - len(newest), count, device=frames.device) % len(frames)
        starts = {
            int(numbers[time, env]): _without_repeats(obs[time, env].to(frames.device))
            for time, env in np.argwhere(~goes_on).tolist()
        }

        def commit() -> None:
            frames.index_copy_(0, places, newest)
            self._starts.update(starts)
            while self._starts and next(iter(self._starts)) < count - len(frames):
                self._starts.popitem(last=False)
            self._frames, self._count, self._latest = frames, count, next_ids[-1].copy()
            self._is_restored = False

        return packed, commit

    def _stacks(self, ids: NDArray[Any]) -> Tensor:
        frames, n_envs, n = self._frames, len(self._latest), self.n_stack
        if frames is None or ids.dtype != np.int64:
            raise ValueError("unpack takes the ids that this store's pack has given")
        size, *frame = frames.shape
        numbers, depths = np.divmod(ids.ravel(), n + 1)
        oldest = numbers - (depths - 1) * n_envs  # At a start, the number of the frame to come.
        if ids.size and (oldest.min() < self._count - size or oldest.max() >= self._count):
            raise ValueError(
                f"the frames of these steps are not among the latest {self.capacity:,}. Give the "
                "FrameStore the buffer's capacity, plus n * num_envs for n-step returns."
            )
        check_memory(ids.size * n * frames.nbytes / size, "frame stacks", "Take fewer at a time.")
        places = (numbers[:, None] + np.arange((1 - n) * n_envs, 1, n_envs)) % size
        stacks = frames.index_select(0, torch.from_numpy(places.ravel()).to(frames.device))
        for row in (depths < n).nonzero()[0].tolist():
            kept, order = self._starts[oldest[row]]
            for place, source in enumerate(order[depths[row] :], row * n):
                stacks[place] = kept[source].to(stacks.device)
        return stacks.view(*ids.shape, n, *frame)

    def _new_ring(self, example: Tensor, n_envs: int) -> Tensor:
        # The oldest step needs the frames of `n_stack` steps before it.
        return empty_storage(example, self.capacity + self.n_stack * n_envs, self._device)

    def _check(self, rollout: Rollout[Any, Any]) -> None:
        check_rollout(rollout)
        obs, next_obs, frames = rollout.obs, rollout.next_obs, self._frames
        if not isinstance(obs, Tensor) or obs.dtype not in (torch.uint8, torch.bool):
            raise TypeError(
                f"frames must be one uint8 or bool tensor, got {getattr(obs, 'dtype', obs)}. Build "
                "the VecEnv with keep_dtype=True, or use a ReplayBuffer."
            )
        if obs.shape[2:3] != (self.n_stack,) or _layout(obs) != _layout(next_obs):
            raise ValueError(
                f"obs and next_obs must both be [T, B, {self.n_stack}, ...], got {_layout(obs)} "
                f"and {_layout(next_obs)}. Set n_stack, and put the frames first in an observation."
            )
        stored = None if frames is None else (len(self._latest), _layout(frames[0]))
        if stored not in (None, (obs.shape[1], (obs.dtype, [*obs.shape[3:]]))):
            raise ValueError(
                f"the rollout is {_layout(obs)}, but the environments and frames of earlier ones "
                f"were {stored}. Use one buffer per collector."
            )
        if not _same_stacks(obs[:, :, 1:], next_obs[:, :, :-1]).all():
            raise ValueError(
                "next_obs is not obs with its first frame dropped and a new one added last, so "
                "these are not frame stacks. Use FrameStackObservation, or a ReplayBuffer."
            )


def _layout(tensor: Tensor) -> tuple[torch.dtype, list[int]]:
    return tensor.dtype, [*tensor.shape]


def _same_stacks(one: Tensor, other: Tensor) -> Any:
    """`[T, B]` booleans, from two `[T, B, ...]`."""
    if one.is_cpu:  # NumPy compares bytes several times as fast.
        return (one.numpy() == other.numpy()).all(tuple(range(2, one.ndim)))
    return (one == other).flatten(2).all(2).numpy(force=True)


def _without_repeats(stack: Tensor) -> tuple[Tensor, list[int]]:
    """The frames that differ from the one before, and each frame's place among them.

    An episode's first frame stack is mostly padding: zeros, or its first frame again.
    """
    is_new = np.append(True, ~_same_stacks(stack[None, 1:], stack[None, :-1])[0])
    return stack[is_new.nonzero()[0].tolist()], (is_new.cumsum() - 1).tolist()
