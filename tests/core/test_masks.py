"""Exploration that keeps to the legal actions."""

import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rl_mind._shared_core import as_recurrent
from rl_mind.actors import EpsilonGreedy, RandomActor, RecurrentEpsilonGreedy
from rl_mind.core import Action, Actor

MASKS = torch.tensor([[0, 1, 0, 1, 1], [1, 0, 0, 0, 0], [0, 0, 0, 0, 0]], dtype=torch.int8)


class First(Actor):
    def forward(self, obs):
        return Action(obs.argmax(-1))


def itself(obs):
    return obs


def recurrent(obs):
    actor = RecurrentEpsilonGreedy(as_recurrent(First()), 0.3, 5, mask=itself)
    return actor(obs, actor.initial_state(len(obs)))[0]


@pytest.mark.parametrize(
    ("actor", "epsilon"),
    [
        (RandomActor(Discrete(5), mask=itself), 1.0),
        (EpsilonGreedy(First(), 0.3, 5, mask=itself), 0.3),
        (recurrent, 0.3),
    ],
)
def test_random_actions_are_uniform_among_the_legal_ones(actor, epsilon):
    torch.manual_seed(0)
    actions = actor(MASKS.repeat(20_000, 1)).value.view(-1, 3)
    for mask, chosen in zip(MASKS, actions.T, strict=True):
        legal = mask.float() if mask.any() else torch.ones(5)  # As after an episode's end.
        expected = epsilon * legal / legal.sum() + (1 - epsilon) * torch.eye(5)[mask.argmax()]
        shares = chosen.bincount(minlength=5) / len(chosen)
        assert (shares > 0).tolist() == (legal > 0).tolist()
        torch.testing.assert_close(shares, expected, atol=0.015, rtol=0)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: EpsilonGreedy(First(), 0, 5, mask=lambda x: x == 0)(MASKS), "mask forbids"),
        (lambda: EpsilonGreedy(First(), 0, 6, mask=itself)(MASKS), r"shape \[3, 6\]"),
        (lambda: EpsilonGreedy(First(), 0, 5, mask=MASKS), "must be a function"),
        (lambda: RandomActor(Box(0, 1), mask=itself), "needs a Discrete"),
    ],
)
def test_mistakes_are_named(call, text):
    with pytest.raises((TypeError, ValueError), match=text):
        call()
