import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.returns import discounted_returns, gae
from tests.core.batches import random_stream

unit = st.floats(0, 1)


def case(steps, seed):
    """A rollout, and values that agree with it: the next step's, except across an ending."""
    rollout = random_stream(steps, 2, seed, end_rate=0.4)
    values = torch.randn(2, steps + 1, 2, generator=torch.Generator().manual_seed(seed))
    return rollout, values[0, :-1], torch.where(rollout.done, values[1, 1:], values[0, 1:])


@given(st.integers(1, 10), unit, unit, st.integers(0, 999))
def test_gae_matches_its_definition(steps, gamma, lam, seed):
    rollout, value, next_value = case(steps, seed)
    delta = rollout.reward + gamma * next_value * ~rollout.terminated - value
    expected = torch.zeros(steps, 2)
    for copy in range(2):
        for time in range(steps):
            for later in range(time, steps):
                expected[time, copy] += (gamma * lam) ** (later - time) * delta[later, copy]
                if rollout.done[later, copy]:
                    break
    flags = rollout.terminated, rollout.truncated
    torch.testing.assert_close(gae(rollout.reward, value, next_value, *flags, gamma, lam), expected)


@given(st.integers(1, 10), unit, st.integers(0, 999))
def test_gae_with_lambda_one_is_the_return_less_the_value(steps, gamma, seed):
    rollout, value, next_value = case(steps, seed)
    flags = {"terminated": rollout.terminated, "truncated": rollout.truncated}
    returns = discounted_returns(rollout.reward, gamma, next_value=next_value, **flags)
    advantage = gae(rollout.reward, value, next_value, gamma=gamma, lam=1, **flags)
    torch.testing.assert_close(advantage + value, returns)


def test_truncation_bootstraps_and_termination_wins_over_it():
    returns = discounted_returns(
        torch.ones(4),
        0.5,
        terminated=torch.tensor([False, False, True, False]),
        truncated=torch.tensor([False, True, True, False]),
        next_value=torch.tensor([99, 10, torch.nan, 4]),
    )
    assert returns.tolist() == [4, 6, 1, 3]


def test_one_episode_needs_only_rewards_and_does_not_drift():
    assert discounted_returns(torch.tensor([1, 2, 4]), 0.5).tolist() == [3, 4, 4]
    assert discounted_returns(torch.full((10_000,), 0.1), 1)[0] == 1000


def test_nothing_is_broadcast():
    flags = torch.zeros(3, 3, dtype=torch.bool)
    with pytest.raises(ValueError, match=r"value must have reward's shape.*squeeze"):
        gae(torch.ones(3, 3), torch.ones(3, 3, 1), torch.ones(3, 3), flags, flags, 0.9, 0.9)
    with pytest.raises(ValueError, match="gamma"):
        discounted_returns(torch.ones(3), 99)
