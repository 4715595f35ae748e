"""The batched Blackjack deals Gymnasium's very cards."""

import pickle

import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

from rl_mind.batched import make_simulator
from tests.envs.batched.twins import MODES, Twins, assert_identical, make_sync

NAME = "Blackjack-v1"


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "rules", [{}, {"sab": False, "max_episode_steps": 2}, {"sab": False, "natural": True}], ids=str
)
def test_it_equals_gymnasium_through_resets_saves_and_a_hand_over(mode, rules):
    twins = Twins(NAME, 8, mode, **rules)
    twins.reset(seed=0)
    twins.run(150)
    twins.reset(reset_mask=np.arange(8) % 3 == 0)
    twins.run(5)
    state = pickle.dumps(twins.fast.state_dict())
    twins.fast = make_simulator(NAME, 8, mode, rules)
    twins.fast.load_state_dict(pickle.loads(state))
    assert_identical(twins.fast.last_obs(), twins.obs)
    twins.run(50)
    assert twins.terminations > 500

    heir = make_sync(NAME, 8, mode, **rules)
    heir._autoreset_envs = twins.fast.hand_over(heir.envs)
    for name in ("player", "dealer", "dealer_top_card_suit", "dealer_top_card_value_str"):
        assert heir.get_attr(name) == twins.sync.get_attr(name)
    twins.fast = heir
    twins.run(10)


def test_it_rejects_the_bits_that_numpy_rejects():
    twins = Twins(NAME, 1, MODES[0])
    twins.reset(seed=0)
    for generator in (twins.fast.random_draws.generator(0), twins.sync.envs[0].np_random):
        # Once in 500 million cards, the next 32 bits are some that would favour a card.
        generator.bit_generator.state |= {"has_uint32": 1, "uinteger": 0}
    twins.reset()
    twins.run(20)


def test_other_rules_are_noticed(monkeypatch):
    casino, other = (make_simulator(NAME, 2, kwargs={"sab": sab}) for sab in (True, False))
    with pytest.raises(ValueError, match="other arguments"):
        other.load_state_dict(casino.state_dict())
    monkeypatch.setattr(blackjack, "deck", list(range(1, 11)))
    assert make_simulator(NAME, 2) is None
