"""Replay of consecutive steps, for recurrent off-policy learning."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic

import torch
from torch import Tensor
from typing_extensions import TypeVar

from rl_mind.core import Action, TensorStruct
from rl_mind.core._checks import whole_number
from rl_mind.core._interruption import complete
from rl_mind.core._plain import StateDict, check_settings
from rl_mind.core._struct import Tree
from rl_mind.core._tree import map_tensors
from rl_mind.data._batches import Rollout
from rl_mind.data._continuity import continues, cut_at_gaps, stop_of
from rl_mind.data._notes import check_rollout
from rl_mind.data._ring import RingBuffer

RolloutT = TypeVar("RolloutT", bound=Rollout[Action, Tree], default=Rollout)
RolloutT_co = TypeVar("RolloutT_co", bound=Rollout[Action, Tree], default=Rollout, covariant=True)


@dataclass(frozen=True)
class Sequences(TensorStruct, Generic[RolloutT_co]):
    """`N` windows of `L = burn_in + length` steps, each from a single episode.

    The steps to learn from start at row `burn_in`. Where the episode has too few steps before or
    after, the window is padded with its nearest real step.

    Attributes:
        steps: `[L, N, ...]`.
        valid: `[L, N]`, false on padding.
        mask: `[L, N]`, true on the steps to learn from: valid, and past the burn-in.
        burn_in: The number of leading rows that only warm the memory up.
    """

    steps: RolloutT_co
    valid: Tensor
    mask: Tensor
    burn_in: int


@dataclass(frozen=True)
class _SequenceRows(TensorStruct, Generic[RolloutT]):
    steps: RolloutT
    age: Tensor  # `[T, B]`: how many steps of the same episode came before.


class SequenceBuffer(Generic[RolloutT]):
    """Keeps one collector's latest rollouts, and samples windows of consecutive steps.

    Each episode is cut into windows of `length` steps from its start, and windows are drawn
    uniformly, so every stored step is equally likely to be learnt from.

    Args:
        capacity: The number of steps to keep, over all environments.
        length: The number of steps to learn from in a window.
        burn_in: The number of earlier steps that come with them.
        device: Where the steps live. By default, where the first rollout is.
        generator: A CPU generator for `sample`. By default, torch's global one.
    """

    _stop: int | None = None  # When the latest rollout ended, on its collector's clock.

    def __init__(
        self,
        capacity: int | float,
        length: int,
        burn_in: int = 0,
        *,
        device: torch.device | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        self.capacity = whole_number("capacity", capacity)
        self.length = whole_number("length", length)
        self.burn_in = whole_number("burn_in", burn_in, minimum=0)
        # A ring row is one step of all environments, so its true size waits for the first rollout.
        self._ring: RingBuffer[_SequenceRows[RolloutT]]
        self._ring = RingBuffer(1, device=device, generator=generator)

    def __len__(self) -> int:
        """The number of stored steps, over all environments."""
        rows = self._ring._storage
        return 0 if rows is None else len(self._ring) * rows.age.shape[1]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} of {self.capacity} steps)"

    def add(self, rollout: RolloutT) -> None:
        """Copy in the collector's next `[T, B]` rollout: all of it or nothing."""
        check_rollout(rollout)
        steps, n_envs = rollout.terminated.shape
        if steps == 0:
            return
        ring = self._ring
        first_age = torch.zeros(n_envs, dtype=torch.long, device="cpu")
        if ring._storage is None:
            needed = n_envs * (self.burn_in + self.length)
            if self.capacity < needed:
                raise ValueError(
                    f"capacity {self.capacity} cannot hold a window for each of {n_envs} "
                    f"environments: make it at least {needed}"
                )
            ring = self._new_ring(self.capacity // n_envs)
        else:
            latest = ring._storage[(ring._pos - 1) % ring.capacity, None]
            first_age = ((latest.age[0] + 1) * continues(latest.steps, self._stop, rollout)).cpu()
        time = torch.arange(steps, device="cpu")[:, None]
        episode_starts = torch.where(cut_at_gaps(rollout).done[:-1].cpu(), time[1:], -first_age)
        age = time - torch.cat([-first_age[None], episode_starts]).cummax(0).values
        add_rows = ring._prepare_write(_SequenceRows(rollout, age.to(rollout.terminated.device)))

        def commit() -> None:
            self._ring, self._stop = ring, stop_of(rollout)

        complete(add_rows, commit)

    def sample(self, batch_size: int) -> Sequences[RolloutT]:
        """Draw `batch_size` windows. None crosses an episode's end or the ring's write head."""
        batch_size = whole_number("batch_size", batch_size)
        ring, rows = self._ring, self._ring._storage
        if rows is None:
            raise ValueError("cannot sample from an empty buffer: add a rollout first")
        # Times count from the oldest stored step.
        start, env = self._draw_starts(rows.age, batch_size)
        offset = torch.arange(-self.burn_in, self.length, device=start.device)[:, None]
        time = start + offset
        age = rows.age[self._row_at(time.clamp(0, len(ring) - 1)), env]
        start_age = age[self.burn_in]
        valid = (time >= 0) & (time < len(ring)) & (age == start_age + offset)
        # The oldest window may have lost its first steps, and must not run into the next.
        valid &= age // self.length <= start_age // self.length
        earliest = start - valid[: self.burn_in].sum(0)
        latest = start + valid[self.burn_in :].sum(0) - 1
        row = self._row_at(time.clamp(earliest, latest))
        steps = map_tensors(lambda column: column[row, env], rows.steps)
        return Sequences(steps, valid, valid & (offset >= 0), self.burn_in)

    def rows(self) -> RolloutT:
        """A copy of all the steps `[T, B, ...]`, oldest first. A gap counts as a truncation."""
        rows = self._ring.rows()
        rows.steps.truncated[:-1] |= (rows.age[1:] == 0) & ~rows.steps.terminated[:-1]
        return rows.steps

    def state_dict(self) -> StateDict:
        """The stored steps (as views) and the buffer's own generator."""
        return {**self._settings(), "ring": self._ring.state_dict(), "stop": self._stop}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a buffer with the same settings."""
        check_settings(self, state, **self._settings())
        ring = self._new_ring(state["ring"]["capacity"])
        ring.load_state_dict(state["ring"])
        self._ring, self._stop = ring, state.get("stop")

    def _settings(self) -> dict[str, int]:
        return {"length": self.length, "burn_in": self.burn_in, "capacity": self.capacity}

    def _new_ring(self, rows: int) -> RingBuffer[_SequenceRows[RolloutT]]:
        return RingBuffer(rows, device=self._ring._device, generator=self._ring._generator)

    def _row_at(self, time: Tensor) -> Tensor:
        return (time + (self._ring._pos - len(self._ring))) % self._ring.capacity

    def _draw_starts(self, age: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The times and environments `[count]` of uniformly drawn window starts."""
        n_envs = age.shape[1]
        starts = torch.empty(0, dtype=torch.long, device=age.device)
        # About one step in `length` or more starts a window, so one round is mostly enough.
        while len(starts) < count:
            size = (2 * count * self.length,)
            drawn = torch.randint(len(self), size, generator=self._ring._generator, device="cpu")
            drawn = drawn.to(age.device)
            time, env = drawn // n_envs, drawn % n_envs
            is_start = (age[self._row_at(time), env] % self.length == 0) | (time == 0)
            starts = torch.cat([starts, drawn[is_start]])
        return starts[:count] // n_envs, starts[:count] % n_envs
