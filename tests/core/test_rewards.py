"""`RewardNormalizer`, against the returns of each copy summed alone."""

import statistics

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind.nn import RewardNormalizer
from rl_mind.stacking import Stack
from tests.core.batches import random_stream


def naive_spread(stream, gamma):
    seen = []
    for rewards, dones in zip(stream.reward.T.tolist(), stream.done.T.tolist(), strict=True):
        total = 0.0
        for reward, done in zip(rewards, dones, strict=True):
            seen.append(total := gamma * total + reward)
            total *= not done
    return statistics.pstdev(seen)


@given(st.integers(1, 4), st.integers(2, 9), st.sampled_from([0.0, 0.9, 1.0]), st.integers(0, 99))
def test_it_matches_a_naive_loop_however_the_steps_are_cut(copies, size, gamma, seed):
    stream, scaler = random_stream(30, copies, seed), RewardNormalizer(gamma, clip=None)
    for start in range(0, 30, size):
        part = stream[start : start + size]
        scaler.update(part.reward, part.done)
        expected = part.reward / naive_spread(stream[: start + size], gamma)
        torch.testing.assert_close(scaler(part.reward), expected)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_of_the_rewards_does_not_matter(unit):
    stream, one, other = random_stream(30, 2, 0), RewardNormalizer(0.9), RewardNormalizer(0.9)
    one.update(stream.reward, stream.done)
    other.update(stream.reward * unit, stream.done)
    torch.testing.assert_close(other(stream.reward * unit), one(stream.reward))


def test_before_any_spread_it_only_clips():
    scaler = RewardNormalizer(0.9, clip=10)
    scaler.update(torch.zeros(5, 2), torch.zeros(5, 2, dtype=torch.bool))
    assert scaler(torch.tensor([0.0, 2.0, -50.0])).tolist() == [0, 2, -10]


@pytest.mark.parametrize("seeds", [[0], [0, 1, 2]])
def test_members_of_a_stack_are_apart_and_resume_in_mid_episode(seeds, tmp_path):
    stream, size = random_stream(30, 6, 0, end_rate=0.05), len(seeds)
    first, second = (Stack(seeds).module(RewardNormalizer, 0.9) for _ in range(2))
    first.update(stream.reward[:11], stream.done[:11])
    checkpoint.save(tmp_path / "saved", scaler=first)
    checkpoint.load(tmp_path / "saved", scaler=second)
    second.update(stream.reward[11:], stream.done[11:])
    for member in range(size):
        own = stream[:, member::size]
        expected = own.reward / naive_spread(own, 0.9)
        torch.testing.assert_close(second(stream.reward)[:, member::size], expected)


@pytest.mark.parametrize(
    ("reward", "done", "text"),
    [
        (torch.ones(6), torch.ones(6).bool(), r"\[T, B\]"),
        (torch.ones(3, 2), torch.ones(3, 2), "boolean"),
        (torch.ones(3, 5), torch.ones(3, 5).bool(), "one normalizer per collector"),
        (torch.full((3, 2), torch.nan), torch.zeros(3, 2).bool(), "finite|NaN"),
    ],
)
def test_a_refused_update_changes_nothing(reward, done, text):
    stream, scaler = random_stream(8, 2, 0), RewardNormalizer(0.9)
    scaler.update(stream.reward[:4], stream.done[:4])
    with pytest.raises(ValueError, match=text):
        scaler.update(reward, done)
    scaler.update(stream.reward[4:], stream.done[4:])
    torch.testing.assert_close(scaler(stream.reward), stream.reward / naive_spread(stream, 0.9))
