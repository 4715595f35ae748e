"""The returns and lengths of the episodes that a collector plays."""

import warnings
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_mind._shared_core import StateDict
from rl_mind.core import TensorStruct

MAX_KEPT = 100_000
_UNKNOWN = -(2**62)  # The length of an episode whose start was not seen. It never turns positive.


@dataclass(frozen=True)
class FinishedEpisodes(TensorStruct):
    """`N` training episodes, in the order in which they ended. The tensors are on the CPU.

    Attributes:
        returns: `[N]`, float32, undiscounted.
        lengths: `[N]`.
        steps: `[N]`, the collector's `steps` when each ended.
        copies: `[N]`, which of the parallel environments played each. In a stack of `S` seeds, its
            member is `copies % S`.
    """

    returns: Tensor
    lengths: Tensor
    steps: Tensor
    copies: Tensor


class Tally:
    """Adds up the episodes under way, and keeps the latest that have ended.

    Attributes:
        steps: The collector's count, as it will be once the steps added so far are handed out.
        count: How many episodes have ended.
    """

    def __init__(self) -> None:
        self.steps = self.count = self._popped = 0
        self._returns, self._lengths = np.zeros(0), np.zeros(0, np.int64)
        self._kept = array("d")  # Four numbers for each episode.

    def start(self, count: int, *, known: bool = True) -> None:
        """Drop the episodes under way. Unless `known`, the next ones began unseen."""
        self._returns, self._lengths = np.zeros(count), np.full(count, 0 if known else _UNKNOWN)

    def add(self, reward: Tensor, done: Tensor, only_resets: Tensor | None) -> None:
        """Count one step of each environment, unless it `only_resets`. All are `[B]`."""
        rewards = (reward.float() if reward.dtype == torch.bfloat16 else reward).numpy(force=True)
        if len(self._lengths) != len(rewards):  # After a checkpoint that had no tally.
            self.start(len(rewards), known=False)
        self._returns += rewards
        self._lengths += 1
        self.steps += len(rewards)
        for row in () if only_resets is None else _rows_where(only_resets):
            self._returns[row] = self._lengths[row] = 0
            self.steps -= 1
        for row in _rows_where(done):
            if (length := self._lengths.item(row)) > 0:
                self.record(self._returns.item(row), length, self.steps, row)
            self._returns[row] = self._lengths[row] = 0

    def record(self, *fields: float) -> None:
        """Keep an episode that has ended, given as the fields of `FinishedEpisodes`."""
        self._kept.extend(fields)
        self.count += 1
        if len(self._kept) > 8 * MAX_KEPT:
            del self._kept[: -4 * MAX_KEPT]

    def since(self, count: int) -> FinishedEpisodes:
        """The episodes after the first `count`, or the latest `MAX_KEPT` of them."""
        returns, *others = torch.from_numpy(self._rows_since(count).T.copy())
        return FinishedEpisodes(returns.float(), *(column.long() for column in others))

    def pop(self) -> FinishedEpisodes:
        episodes = self.since(self._popped)
        if lost := self.count - self._popped - len(episodes):
            warnings.warn(
                f"A collector keeps the latest {MAX_KEPT:,} finished episodes, so {lost:,} earlier "
                "ones are missing. Call pop_finished more often.",
                stacklevel=3,
            )
        self._popped = self.count
        return episodes

    def state_dict(self) -> StateDict:
        return {
            "returns": torch.tensor(self._returns, device="cpu"),
            "lengths": torch.tensor(self._lengths, device="cpu"),
            "kept": torch.from_numpy(self._rows_since(self._popped)),
            "count": self.count,
            "popped": self._popped,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._returns, self._lengths = (state[x].numpy().copy() for x in ("returns", "lengths"))
        self._kept = array("d", state["kept"].numpy().tobytes())
        self.count, self._popped = state["count"], state["popped"]

    def _rows_since(self, count: int) -> np.ndarray[Any, Any]:
        start = max(len(self._kept) - 4 * min(self.count - count, MAX_KEPT), 0)
        return np.array(self._kept[start:]).reshape(-1, 4)


def _rows_where(flags: Tensor) -> list[int]:
    rows: list[int] = flags.numpy(force=True).nonzero()[0].tolist()
    return rows
