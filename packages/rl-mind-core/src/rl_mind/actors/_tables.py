"""Greedy choice with random ties, and tables of action values for many runs at once."""

import torch
from torch import Tensor, nn

from rl_mind.core import Action, Actor
from rl_mind.core._checks import NotFiniteError, whole_number


def greedy(values: Tensor) -> Tensor:
    """The index `[...]` of the largest of `values` `[..., n_actions]`, with ties drawn uniformly.

    `argmax` takes the first of equal values, so on a table of zeros it always goes the same way.
    """
    values = torch.as_tensor(values)
    best = values.amax(-1, keepdim=True)
    if best.isnan().any():
        raise NotFiniteError(
            "values holds NaN, so no action is the best. Look for 0 / 0, such as a count of zero, "
            "or for a step size that is too large."
        )
    noise = torch.rand(values.shape, device=values.device)
    return noise.add_(values == best).max(-1).indices  # Only the best reach 1.


class QTables(Actor[Action]):
    """A table of action values for each parallel environment, so that each is a run of its own.

    For states and actions `[..., B]`, `q[state]` gives the values `[..., B, n_actions]`, and
    `q[state, action]` gives those `[..., B]` of the actions. Environment `i` reads and writes only
    table `i`, as in `q[state, action] += lr * error`. Where such an assignment names one entry
    several times, one of them counts.

    As an actor it is greedy. It breaks ties at random in training, and takes the first in `act`.

    Args:
        n_tables: The number of environments, `B`. With 1, any number of them share the table.
        n_states: The number of states.
        n_actions: The number of actions.
        initial_value: What every entry starts from.

    Attributes:
        values: `[n_tables, n_states, n_actions]`.
    """

    _tables: Tensor

    def __init__(
        self, n_tables: int, n_states: int, n_actions: int, initial_value: float = 0.0
    ) -> None:
        super().__init__()
        sizes = {"n_tables": n_tables, "n_states": n_states, "n_actions": n_actions}
        shape = [whole_number(name, size) for name, size in sizes.items()]
        self.values = nn.Parameter(torch.full(shape, float(initial_value)), requires_grad=False)
        self.register_buffer("_tables", torch.arange(shape[0]), persistent=False)

    def __getitem__(self, key: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        return self.values[self._index(key)]

    def __setitem__(self, key: Tensor | tuple[Tensor, Tensor], value: Tensor | float) -> None:
        self.values[self._index(key)] = value

    def forward(self, obs: Tensor) -> Action:
        """The best actions `[B]`, with ties broken at random."""
        return Action(greedy(self[obs]))

    def act(self, obs: Tensor) -> Tensor:
        """The first of the best actions `[B]`."""
        return self[obs].argmax(-1)

    def _index(self, key: Tensor | tuple[Tensor, Tensor]) -> tuple[Tensor, ...]:
        parts, tables = key if isinstance(key, tuple) else (key,), self._tables
        for part in parts:
            if not isinstance(part, Tensor) or part.dtype not in (torch.long, torch.int):
                raise TypeError(
                    "QTables takes tensors of integers, as in q[step.obs, step.action.value], got "
                    f"{getattr(part, 'dtype', type(part).__name__)}. The whole tables are q.values."
                )
        shape, count = parts[0].shape, tables.shape[0]
        if parts[-1].shape != shape:
            raise ValueError(
                f"states and actions must have one shape, got {[*shape]} and {[*parts[-1].shape]}"
            )
        if count > 1 and shape[-1:] != (count,):
            raise ValueError(
                f"{count} tables need states [..., {count}], one for each, got {[*shape]}. Use "
                f"collect(1) on a VecEnv of {count} environments with same_step_reset=True. "
                "For a Tuple of observations, take its state_index."
            )
        return (tables, *parts)
