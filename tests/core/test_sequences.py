import collections

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.core import Action
from rl_mind.data import RecurrentRollout, SequenceBuffer
from tests.core.batches import random_stream


def make(capacity, length, burn_in=0):
    return SequenceBuffer(capacity, length, burn_in, generator=torch.Generator().manual_seed(0))


def naive_windows(stream, oldest, length, burn_in):
    """Every window, as (copy, burn-in times, learning times)."""
    episodes = collections.defaultdict(list)
    for time, copy, episode in stream.obs.flatten(0, 1).long().tolist():
        episodes[copy, episode].append(time)
    for (copy, _), times in episodes.items():
        for start in range(0, len(times), length):
            learn = tuple(t for t in times[start : start + length] if t >= oldest)
            before = tuple(t for t in times[max(start - burn_in, 0) : start] if t >= oldest)
            if learn:
                yield copy, before, learn


def sampled_windows(buffer, count):
    batch = buffer.sample(count)
    times, copies = batch.steps.obs[..., 0].long().T, batch.steps.obs[..., 1].long().T
    assert torch.equal(times, batch.steps.action.value.T)
    assert (copies == copies[:, :1]).all()
    assert batch.mask[batch.burn_in].all()
    rows = zip(times.tolist(), batch.valid.T.tolist(), batch.mask.T.tolist(), strict=True)
    for copy, (time, valid, mask) in zip(copies[:, 0].tolist(), rows, strict=True):
        before = tuple(t for t, v, m in zip(time, valid, mask, strict=True) if v and not m)
        learn = tuple(t for t, m in zip(time, mask, strict=True) if m)
        assert set(time) == {*before, *learn}, "padding repeats the window's own steps"
        yield copy, before, learn


@given(
    st.lists(st.integers(1, 14), min_size=1, max_size=5),
    st.integers(1, 4),
    st.integers(0, 3),
    st.integers(7, 12),
    st.integers(0, 999),
)
def test_windows_match_a_naive_split(sizes, length, burn_in, rows, seed):
    stream, start = random_stream(sum(sizes), 2, seed), 0
    buffer = make(2 * rows, length, burn_in)
    for size in sizes:
        buffer.add(stream[start : start + size])
        start += size
    assert len(buffer) == 2 * min(rows, start)
    expected = set(naive_windows(stream, start - rows, length, burn_in))
    assert set(sampled_windows(buffer, 500)) == expected


def test_every_step_is_learnt_from_equally_often():
    buffer = make(60, 4, 2)
    buffer.add(random_stream(50, 2, 1))
    windows = sampled_windows(buffer, 20_000)
    counts = collections.Counter((copy, time) for copy, _, learn in windows for time in learn)
    assert len(counts) == 60
    assert max(counts.values()) < 1.25 * min(counts.values())


def test_no_window_crosses_a_restart_of_the_collector():
    stream, buffer = random_stream(20, 1, 0, end_rate=0), make(99, 4, 2)
    buffer.add(stream[:3])
    with pytest.warns(UserWarning, match="counts as new episodes"):
        buffer.add(stream[10:12])
    assert set(sampled_windows(buffer, 99)) == {(0, (), (0, 1, 2)), (0, (), (10, 11))}


def test_a_recurrent_rollout_shows_a_restart_that_observations_hide():
    stream, buffer = random_stream(4, 1, 0, end_rate=0), make(99, 4)
    first = torch.tensor([[True], [False], [True], [False]])
    rollout = RecurrentRollout(**vars(stream), state=Action(stream.reward), first=first)
    buffer.add(rollout[:2])
    buffer.add(rollout[2:])
    assert set(sampled_windows(buffer, 99)) == {(0, (), (0, 1)), (0, (), (2, 3))}


def test_a_reloaded_buffer_carries_on():
    stream, buffer, twin = random_stream(30, 2, 2), make(24, 3, 1), make(24, 3, 1)
    buffer.add(stream[:17])
    buffer.sample(3)
    twin.load_state_dict(buffer.state_dict())
    for each in (buffer, twin):
        each.add(stream[17:20])
    assert list(sampled_windows(buffer, 50)) == list(sampled_windows(twin, 50))


def test_unfit_rollouts_are_refused():
    buffer = make(12, 4)
    with pytest.raises(ValueError, match="empty"):
        buffer.sample(1)
    with pytest.raises(ValueError, match="at least 16"):
        buffer.add(random_stream(2, 4, 0))
    buffer.add(random_stream(2, 2, 0))
    with pytest.raises(ValueError, match="3 environments, but earlier ones had 2"):
        buffer.add(random_stream(2, 3, 0))
    assert len(buffer) == 4
