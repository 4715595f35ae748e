"""The model of Gymnasium's Blackjack, derived from its rules."""

from collections import defaultdict
from functools import cache
from itertools import product

import numpy as np

from rl_mind.envs._tabular.model import Outcome, TabularModel, from_outcomes

# Each card's chance, from an endless deck. An ace is 1, and the faces are 10.
_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}
_SIZES = (32, 11, 2)  # Of the observation: the player's sum, the dealer's card, a usable ace.
_OBSERVATIONS = 32 * 11 * 2
_BUST, _NATURAL = 0, 22  # Scores, beside the sums up to 21.
_OVER = 0  # No hand sums to 0, so that state serves as the end of a game.


def _index(total: int, dealer: int, usable: bool) -> int:
    return int(np.ravel_multi_index((total, dealer, int(usable)), _SIZES))


def _add(total: int, usable: bool, card: int) -> tuple[int, bool]:
    """A hand's sum, and whether an ace counts 11 in it, after one more card."""
    hard = total - 10 * usable + card
    usable = (usable or card == 1) and hard <= 11
    return hard + 10 * usable, usable


@cache
def _dealer_scores(total: int, usable: bool, cards: int) -> dict[int, float]:
    """The chance of each final score of a dealer who holds so many cards, and draws to 17."""
    if total >= 17:
        return {_BUST if total > 21 else _NATURAL if (total, cards) == (21, 2) else total: 1.0}
    scores: dict[int, float] = defaultdict(float)
    for card, chance in _CARDS.items():
        for score, then in _dealer_scores(*_add(total, usable, card), min(cards + 1, 3)).items():
            scores[score] += chance * then
    return scores


def blackjack_model(natural: bool, sab: bool) -> TabularModel:
    """The 704 observations, and then a natural against each of the dealer's ten cards."""

    def actions(total: int, dealer: int, usable: bool, dealt_21: bool) -> dict[int, list[Outcome]]:
        stick: list[Outcome] = []
        for score, chance in _dealer_scores(*_add(0, False, dealer), 1).items():
            reward = float(np.sign(total - min(score, 21)))
            if dealt_21 and sab:
                reward = float(score != _NATURAL)
            elif dealt_21 and natural:
                reward *= 1.5
            stick.append((chance, _OVER, reward, True))
        hit: list[Outcome] = []
        for card, chance in _CARDS.items():
            after, ace = _add(total, usable, card)
            hit.append((chance, _index(after, dealer, ace), -1.0 if after > 21 else 0, after > 21))
        return {0: stick, 1: hit}

    # A hand that is bust, or that no cards make, is terminal.
    outcomes = {s: {a: [(1.0, s, 0.0, True)] for a in (0, 1)} for s in range(_OBSERVATIONS)}
    start = np.zeros(_OBSERVATIONS + 10)
    for dealer, shown in _CARDS.items():
        for total, usable in [*product(range(4, 22), [False]), *product(range(12, 22), [True])]:
            outcomes[_index(total, dealer, usable)] = actions(total, dealer, usable, False)
        outcomes[natural_state := _OBSERVATIONS + dealer - 1] = actions(21, dealer, True, True)
        for first, second in product(_CARDS, _CARDS):
            total, usable = _add(*_add(0, False, first), second)
            state = natural_state if total == 21 else _index(total, dealer, usable)
            start[state] += shown * _CARDS[first] * _CARDS[second]
    observed = [*range(_OBSERVATIONS), *(_index(21, dealer, True) for dealer in _CARDS)]
    return from_outcomes(outcomes, start, observed)
