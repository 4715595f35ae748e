"""The model of a tabular environment, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Outcome = tuple[float, int, float, bool]
Outcomes = Mapping[int, Mapping[int, Sequence[Outcome]]]
"""FrozenLake's form: `P[state][action]` lists `(probability, next_state, reward, terminated)`."""


@dataclass(frozen=True, eq=False, repr=False)
class TabularModel:
    """`p(s', r | s, a)` for `S` states and `A` actions, each with at most `K` outcomes.

    An action with fewer outcomes is padded with some of probability 0. Every episode ends in a
    terminal state, which leads to itself and pays 0, so the backup needs no special case:
    `q = (probability * (reward + gamma * v[next_state])).sum(-1)`. There is no time limit.

    States are numbered as the environment numbers them. Any that it lacks come after its own: the
    end of a maze's episode, and Blackjack's naturals, which look like any other soft 21.

    Attributes:
        probability: `[S, A, K]`, how likely each outcome is.
        next_state: `[S, A, K]`, the state that it leads to.
        reward: `[S, A, K]`, what it pays.
        terminal: `[S]`, true for the terminal states.
        start: `[S]`, how likely an episode is to start in each state.
        observed: `[S]`, the environment's state that each one looks like. For an agent's table,
            `table[observed]` has a row for each state of the model.
    """

    probability: NDArray[np.float64]
    next_state: NDArray[np.int64]
    reward: NDArray[np.float64]
    terminal: NDArray[np.bool_]
    start: NDArray[np.float64]
    observed: NDArray[np.int64]

    @property
    def n_states(self) -> int:
        """`S`."""
        return len(self.probability)

    @property
    def n_actions(self) -> int:
        """`A`."""
        return int(self.probability.shape[1])

    @property
    def terminated(self) -> NDArray[np.bool_]:
        """`[S, A, K]`, whether each outcome ends the episode."""
        return self.terminal[self.next_state]

    def __repr__(self) -> str:
        return f"TabularModel(n_states={self.n_states}, n_actions={self.n_actions})"


def from_outcomes(
    outcomes: Outcomes, start: ArrayLike, observed: ArrayLike | None = None
) -> TabularModel:
    """The model of FrozenLake's `P`, in which the states that episodes end in need not absorb."""
    n, n_actions = len(outcomes), len(outcomes[0])
    lists = [[o for o in outcomes[s][a] if o[0]] for s in range(n) for a in range(n_actions)]
    width = max(1, *map(len, lists))
    # One more state stands by, for an episode that ends in a state where others go on.
    table = np.zeros((n + 1, n_actions, width, 4))
    for row, listed in zip(table.reshape(-1, width, 4), lists, strict=False):
        row[: len(listed)] = np.reshape(listed, (-1, 4))
    probability, next_state, reward, ends = np.moveaxis(table, -1, 0).copy()
    next_state, ends = next_state.astype(np.int64), ends.astype(np.bool_)
    first = np.append(np.asarray(start, np.float64), 0.0)
    if len(first) != n + 1 or (first < 0).any() or not np.isclose(first.sum(), 1):
        raise ValueError(f"initial_state_distrib must hold {n} probabilities that sum to 1")
    wrong = (probability < 0) | (next_state < 0) | (next_state >= n)
    if len(at := np.argwhere((wrong.any(-1) | ~np.isclose(probability.sum(-1), 1))[:n])):
        state, action = at[0].tolist()
        raise ValueError(
            f"P[{state}][{action}] must hold probabilities that sum to 1, and states from 0 to "
            f"{n - 1}, got {outcomes[state][action]}"
        )

    running = _reachable(first > 0, next_state, (probability > 0) & ~ends)
    next_state[ends & running[next_state]] = n
    terminal = np.isin(np.arange(n + 1), next_state[ends])
    probability[terminal], reward[terminal] = np.arange(width) == 0, 0.0
    next_state[terminal] = terminal.nonzero()[0][:, None, None]
    looks = np.append(np.arange(n) if observed is None else observed, 0)
    arrays = probability, next_state, reward, terminal, first, looks
    return TabularModel(*(array[: n + int(terminal[n])] for array in arrays))


def _reachable(
    starts: NDArray[np.bool_], next_state: NDArray[np.int64], goes_on: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """`[S]`, the states in which an episode can be running."""
    reached, front = starts.copy(), starts.nonzero()[0]
    while len(front):
        ahead = np.unique(next_state[front][goes_on[front]])
        front = ahead[~reached[ahead]]
        reached[front] = True
    return reached
