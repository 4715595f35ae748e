"""Gymnasium's Blackjack, dealt at many tables at once."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from rl_mind.batched._base import Array, BatchedEnv, Flags, Rewards
from rl_mind.batched._draws import Draws, Rows
from rl_mind.batched._infos import Arrays

_PLAYER, _DEALER = 0, 1
_MOST_CARDS = 22  # All aces, and then one too many.


def _bits(generator: np.random.Generator, n: int) -> Array:
    return generator.integers(2**32, size=n, dtype=np.uint32)


class Blackjack(BatchedEnv):
    """Keeps observations as `[B, 3]`, and gives them out as a Tuple space's three columns."""

    def __init__(
        self, env: Any, num_envs: int, mode: AutoresetMode, max_episode_steps: int | None
    ) -> None:
        super().__init__(env, num_envs, mode, max_episode_steps, Draws(num_envs, _bits))
        self._natural, self._sab, n = bool(env.natural), bool(env.sab), self.num_envs
        self._cards = np.zeros((2, n, _MOST_CARDS), np.int8)
        # Of each hand: its number of cards, their sum with aces as 1, and its number of aces.
        self._count, self._hard, self._aces = np.zeros((3, 2, n), np.int64)
        self._suit, self._face = np.zeros((2, n), np.int64)  # Of the card shown, for pictures.
        obs = np.zeros((n, 3), np.int64)
        self._last = (False, obs, self._waiting, obs[:0])

    def _choose(self, rows: Rows, n: int) -> Array:
        """Each one's `np_random.choice(n)`, which NumPy makes from 32 bits by Lemire's method."""
        choices, rest = np.divmod(self.random_draws.take(rows).astype(np.int64) * n, 2**32)
        if len(again := (rest < 2**32 % n).nonzero()[0]):
            choices[again] = self._choose(rows[again], n)
        return np.asarray(choices)

    def _deal(self, hand: int, rows: Rows) -> None:
        cards = np.minimum(self._choose(rows, 13) + 1, 10)
        self._cards[hand, rows, self._count[hand][rows]] = cards
        self._count[hand][rows] += 1
        self._hard[hand][rows] += cards
        self._aces[hand][rows] += cards == 1

    def _sum(self, hand: int, rows: Rows) -> Array:
        hard = self._hard[hand][rows]
        return np.asarray(hard + 10 * ((self._aces[hand][rows] > 0) & (hard <= 11)))

    def _observe(self, rows: Rows) -> Array:
        total = self._sum(_PLAYER, rows)
        return np.array([total, self._cards[_DEALER, rows, 0], total > self._hard[_PLAYER][rows]]).T

    def reset_copies(self, rows: Rows, options: dict[str, Any] | None) -> Array:
        self._count[:, rows] = self._hard[:, rows] = self._aces[:, rows] = 0
        for hand in (_DEALER, _DEALER, _PLAYER, _PLAYER):
            self._deal(hand, rows)
        self._suit[rows] = self._choose(rows, 4)
        if len(tens := rows[self._cards[_DEALER, rows, 0] == 10]):
            self._face[tens] = self._choose(tens, 3)
        return self._observe(rows)

    def step_copies(self, actions: Array, waiting: Rows) -> tuple[Array, Rewards, Flags]:
        playing = ~self._mask(waiting)
        if len(hitting := (playing & (actions == 1)).nonzero()[0]):
            self._deal(_PLAYER, hitting)
        obs = self._observe(self._all_rows)
        bust = obs[:, 0] > 21
        reward = np.where(bust, -1.0, 0.0)
        if len(sticking := (playing & (actions == 0)).nonzero()[0]):
            reward[sticking] = self._showdown(sticking, obs[sticking, 0])
        return obs, reward, bust | (actions == 0)

    def _showdown(self, rows: Rows, player: Array) -> Array:
        """Play out the dealer's hands, and return the rewards."""
        drawing = rows
        while len(drawing := drawing[self._sum(_DEALER, drawing) < 17]):
            self._deal(_DEALER, drawing)
        dealer = self._sum(_DEALER, rows)
        reward: Array = np.sign(player - dealer * (dealer <= 21))
        natural: Flags = (self._count[:, rows] == 2) & (np.array([player, dealer]) == 21)
        if self._sab:
            return np.where(natural[_PLAYER] & ~natural[_DEALER], 1, reward)
        return np.where(natural[_PLAYER] & self._natural, 1.5 * reward, reward)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = super().reset(**arguments)
        return _columns(obs), info

    def advance(self, actions: Array) -> tuple[Any, Any, Rewards, Flags, Flags]:
        obs, next_obs, reward, terminated, truncated = super().advance(actions)
        return _columns(obs), _columns(next_obs), reward, terminated, truncated

    def last_obs(self) -> Any:
        return _columns(super().last_obs())

    def last_info(self) -> dict[str, Any]:
        info = super().last_info()
        for row in np.flatnonzero(info.get("_final_obs", ())):
            info["final_obs"][row] = tuple(info["final_obs"][row].tolist())
        return info

    def copy_state_to(self, row: int, env: Any) -> None:
        hands = zip(self._cards[:, row].tolist(), self._count[:, row], strict=True)
        env.player, env.dealer = (cards[:count] for cards, count in hands)
        env.dealer_top_card_suit = "CDHS"[self._suit[row]]
        names = {1: "A", 10: "JQK"[self._face[row]]}
        env.dealer_top_card_value_str = names.get(env.dealer[0], str(env.dealer[0]))

    def get_state_arrays(self) -> Arrays:
        names = "cards", "count", "hard", "aces", "suit", "face"
        return {name: getattr(self, f"_{name}") for name in names}

    def set_state_arrays(self, state: Arrays) -> None:
        vars(self).update({f"_{name}": array for name, array in state.items()})

    def _task_settings(self) -> dict[str, Any]:
        return {"natural": self._natural, "sab": self._sab}


def _columns(obs: Array) -> tuple[Array, ...]:
    return tuple(np.ascontiguousarray(obs.T))
