"""Prioritised replay (Schaul et al., 2016)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import TypeVar

from rl_mind.core import TensorStruct
from rl_mind.core._checks import NotFiniteError, number_between, whole_number
from rl_mind.core._interruption import Commit, complete
from rl_mind.core._plain import StateDict, check_settings
from rl_mind.core._tree import named_tensors, take_rows
from rl_mind.data._batches import Transitions
from rl_mind.data._ring import RingBuffer, RowsT
from rl_mind.data._sum_tree import SumTree

RowsT_co = TypeVar("RowsT_co", bound=TensorStruct, default=Transitions, covariant=True)

# Keeps a row with no error left from never being drawn again.
_PRIORITY_FLOOR = 1e-6


@dataclass(frozen=True)
class PrioritizedBatch(TensorStruct, Generic[RowsT_co]):
    """Rows drawn by priority.

    Attributes:
        data: `[N, ...]`, the rows.
        weights: `[N]`, importance weights to multiply the losses by. The largest is 1.
        ids: `[N]`, the rows' serial numbers, for `update_priorities`.
    """

    data: RowsT_co
    weights: Tensor
    ids: Tensor


class PrioritizedBuffer(Generic[RowsT]):
    """A ring buffer that draws row `i` with probability proportional to `priority_i ** alpha`.

    New rows get the highest priority seen so far. The other arguments are `RingBuffer`'s.
    """

    def __init__(
        self,
        capacity: int | float,
        *,
        alpha: float = 0.6,
        device: torch.device | str | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        self._ring: RingBuffer[RowsT] = RingBuffer(capacity, device=device, generator=generator)
        self.capacity = self._ring.capacity
        self.alpha = number_between("alpha", alpha, 0)
        self._tree = SumTree(self.capacity)
        self._highest = 1.0
        self._added = 0

    def __len__(self) -> int:
        return len(self._ring)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} of {self.capacity} rows)"

    def add(self, transitions: RowsT) -> None:
        """Copy in a flat batch `[N, ...]`: all of it or nothing."""
        complete(self._prepare_write(transitions))

    def sample(self, batch_size: int, beta: float = 0.4) -> PrioritizedBatch[RowsT]:
        """Draw `batch_size` rows, with replacement.

        `beta` is how much of the sampling bias the weights undo, from 0 (none) to 1 (all).
        """
        batch_size = whole_number("batch_size", batch_size)
        beta = number_between("beta", beta, 0, 1)
        storage, generator = self._ring._filled_storage(), self._ring._generator
        uniform = torch.rand(batch_size, dtype=torch.float64, generator=generator, device="cpu")
        rows = self._tree.find(uniform.numpy() * self._tree.total)
        chances = self._tree.weights[rows]
        weights = torch.from_numpy((chances.min() / chances) ** beta)
        newest = self._added - 1
        ids = torch.from_numpy(newest - (newest - rows) % self.capacity)
        data = take_rows(storage, torch.from_numpy(rows))
        device = named_tensors(data)[0][1].device
        return PrioritizedBatch(data, weights.to(device, torch.float32), ids.to(device))

    def rows(self) -> RowsT:
        """A copy of all the rows `[len(self), ...]`, oldest first."""
        return self._ring.rows()

    def update_priorities(self, ids: Tensor, errors: Tensor) -> None:
        """Give the rows `ids` `[N]` the priorities `abs(errors)` `[N]`, usually TD errors.

        Rows overwritten since they were sampled are skipped. A repeated row gets its last error.
        """
        serials, priorities = self._checked(ids, errors)
        stored = serials >= self._added - self.capacity
        weights = priorities[stored] ** self.alpha

        def commit() -> None:
            self._tree.set(serials[stored] % self.capacity, weights)
            self._highest = float(weights.max(initial=self._highest))

        complete(commit)

    def state_dict(self) -> StateDict:
        """The filled rows and their priorities."""
        return {
            "alpha": self.alpha,
            "ring": self._ring.state_dict(),
            "weights": torch.from_numpy(self._tree.weights[: len(self)].copy()),
            "highest": self._highest,
            "added": self._added,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the contents with those of a buffer with the same capacity and `alpha`."""
        check_settings(self, state, alpha=self.alpha)
        weights, highest, added = state["weights"].numpy(), state["highest"], state["added"]
        tree = SumTree(self.capacity)
        tree.set(np.arange(len(weights), dtype=np.int64), weights)
        self._ring.load_state_dict(state["ring"])
        self._tree, self._highest, self._added = tree, highest, added

    def _prepare_write(self, transitions: RowsT) -> Commit:
        add_rows, added = self._ring._prepare_write(transitions), self._added + len(transitions)
        ids = np.arange(self._added, added, dtype=np.int64)

        def commit() -> None:
            add_rows()
            self._tree.set(ids[-self.capacity :] % self.capacity, self._highest)
            self._added = added

        return commit

    def _checked(self, ids: Tensor, errors: Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
        """The serial numbers and their new priorities."""
        if ids.ndim != 1 or ids.is_floating_point() or errors.shape != ids.shape:
            raise ValueError(
                "ids and errors must both have shape [N], with the ids of a sampled batch; "
                f"got {ids.dtype} {tuple(ids.shape)} and {tuple(errors.shape)}"
            )
        serials = ids.long().numpy(force=True)
        priorities = np.abs(errors.detach().cpu().double().numpy()) + _PRIORITY_FLOOR
        if not np.isfinite(priorities).all():
            raise NotFiniteError("errors holds NaN or infinity: check the loss that gave them")
        if ((serials < 0) | (serials >= self._added)).any():
            raise ValueError(f"ids must come from this buffer's sample: 0 to {self._added - 1}")
        return serials, priorities
