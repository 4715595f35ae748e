"""The returns and lengths of the episodes that a collector plays."""

import warnings
from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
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
        if len(self._lengths) != reward.shape[0]:  # After a checkpoint that had no tally.
            self.start(len(reward), known=False)
        rewards = (reward.float() if reward.dtype == torch.bfloat16 else reward).numpy(force=True)
        self._returns += rewards
        self._lengths += 1
        self.steps += len(self._lengths)
        if only_resets is not None and len(idle := only_resets.numpy(force=True).nonzero()[0]):
            self._returns[idle] = self._lengths[idle] = 0
            self.steps -= len(idle)
        if len(ended := done.numpy(force=True).nonzero()[0]):
            seen = ended[self._lengths[ended] > 0]
            self.record(self._returns[seen], self._lengths[seen], [self.steps] * len(seen), seen)
            self._returns[ended] = self._lengths[ended] = 0

    def record(self, *columns: ArrayLike) -> None:
        """Keep episodes that have ended, given as the fields of `FinishedEpisodes`."""
        rows = np.array(columns, np.float64).T
        self._kept.frombytes(rows.tobytes())
        self.count += len(rows)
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
