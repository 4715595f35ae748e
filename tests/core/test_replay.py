import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.core import Action, StochasticAction, make_struct
from rl_mind.data import (
    Episode,
    ReplayBuffer,
    RingBuffer,
    Transitions,
    minibatches,
    n_step_transitions,
    sample_mixed,
)
from tests.core.batches import random_stream, tagged, tags_of


def filled(capacity, count, **options):
    buffer = ReplayBuffer(capacity, **options)
    buffer.add(tagged(0, count))
    return buffer


@given(st.integers(1, 9), st.lists(st.integers(0, 25), min_size=1, max_size=6))
def test_the_ring_keeps_the_latest_rows_in_order(capacity, sizes):
    buffer, added = ReplayBuffer(capacity), 0
    for size in sizes:
        buffer.add(tagged(added, added + size))
        added += size
        latest = list(range(added))[-capacity:]
        assert len(buffer) == len(latest)
        if latest:
            assert tags_of(buffer.rows()) == latest
            assert set(tags_of(buffer.sample(300))) == set(latest)


def test_an_oversized_batch_keeps_its_last_rows_with_two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        buffer = ReplayBuffer(1000)
        buffer.add(tagged(0, 4000, width=64))
    finally:
        torch.set_num_threads(threads)
    assert tags_of(buffer.rows()) == list(range(3000, 4000))


def changed(**fields):
    return dataclasses.replace(tagged(50, 52), **fields)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        (changed(terminated=torch.tensor([0.5, 1])), "terminated is stored as torch.bool"),
        (changed(action=Action(torch.tensor([0.9, 1]))), "action.value is stored as torch.int64"),
        (changed(next_obs=torch.ones(2, 1)), r"next_obs has rows of shape \(1,\).*stores \(3,\)"),
        (changed(reward=torch.ones(1)), "obs has 2 and reward has 1"),
        (changed(reward=np.ones(2)), "reward must be a tensor"),
        (changed(next_obs=None), "next_obs is a Tensor in one batch and a NoneType"),
        (tagged(50, 52)[0], r"no batch dimension.*data\[i : i \+ 1\]"),
        (random_stream(4, 3, 0), r"add rollout\.flatten\(\)"),
        (random_stream(4, 1, 0), r"add rollout\.flatten\(\)"),
        (
            n_step_transitions(random_stream(4, 1, 0), 2, 0.9),
            r"only one of them has \['discount'\]",
        ),
        ([tagged(50, 52)], "takes a TensorStruct"),
    ],
)
def test_a_refused_add_changes_nothing(batch, message):
    buffer = filled(4, 4)
    with pytest.raises((TypeError, ValueError), match=message):
        buffer.add(batch)
    assert tags_of(buffer.rows()) == [0, 1, 2, 3]
    buffer.add(tagged(4, 5))
    assert tags_of(buffer.rows()) == [1, 2, 3, 4]


@pytest.mark.parametrize("batch", [tagged(0, 2)[0], random_stream(4, 3, 0), changed(obs=[1, 2])])
def test_a_refused_first_add_sets_no_layout(batch):
    buffer = ReplayBuffer(8)
    with pytest.raises((TypeError, ValueError)):
        buffer.add(batch)
    buffer.add(tagged(0, 2, width=9))
    assert buffer.rows().obs.shape == (2, 9)


def test_harmless_differences_are_accepted():
    buffer, batch = filled(10, 2), tagged(2, 4)
    drawn = StochasticAction(batch.action.value, torch.zeros(2))
    buffer.add(dataclasses.replace(batch, obs=batch.obs.double(), action=drawn))
    buffer.add(tagged(0, 0, width=9))
    assert tags_of(buffer.rows()) == [0, 1, 2, 3]
    assert buffer.rows().obs.dtype == torch.float32


def test_a_missing_action_field_is_not_invented():
    buffer = ReplayBuffer(4)
    buffer.add(changed(action=StochasticAction(torch.ones(2).long(), torch.zeros(2))))
    with pytest.raises(TypeError, match=r"only one of them has \['log_prob'\]"):
        buffer.add(tagged(0, 1))


def test_the_buffer_shares_nothing_with_its_callers():
    batch = changed(reward=torch.tensor([50.0, 51], requires_grad=True) * 1)
    buffer = ReplayBuffer(2)
    with torch.inference_mode():
        buffer.add(tagged(0, 1))
    buffer.add(batch)
    batch.obs.zero_()
    buffer.sample(5).obs.zero_()
    assert tags_of(buffer.rows()) == [50, 51]
    assert not buffer.sample(1).reward.requires_grad


def test_a_view_of_the_storage_can_be_added_across_the_seam():
    buffer = filled(6, 5)
    views = buffer.state_dict()["rows"]["fields"]
    views["action"] = Action(**views["action"]["fields"])
    buffer.add(Transitions(**views)[:4])
    assert tags_of(buffer.rows()) == [3, 4, 0, 1, 2, 3]
    assert len(buffer.sample(0)) == 0


def test_minibatches_take_anything_with_rows():
    batches = minibatches(torch.utils.data.TensorDataset(torch.arange(3)), 2, shuffle=False)
    assert [batch[0].tolist() for batch in batches] == [[0, 1], [2]]


def test_sample_draws_exactly_one_randint():
    torch.manual_seed(3)
    drawn, after = tags_of(filled(1e6, 50).sample(np.int64(9))), torch.rand(1)
    torch.manual_seed(3)
    assert drawn == torch.randint(0, 50, (9,)).tolist()
    assert after == torch.rand(1)


def test_a_buffer_with_its_own_generator_resumes_and_leaves_the_global_one():
    buffer = filled(5, 7, generator=torch.Generator().manual_seed(1))
    before, twin = torch.get_rng_state(), ReplayBuffer(5, generator=torch.Generator())
    twin.load_state_dict(buffer.state_dict())
    for each in (buffer, twin):
        each.add(tagged(7, 8))
    assert tags_of(buffer.sample(20)) == tags_of(twin.sample(20))
    assert torch.equal(before, torch.get_rng_state())
    with pytest.raises(ValueError, match="capacity=5, but this ReplayBuffer has capacity=6"):
        ReplayBuffer(6).load_state_dict(buffer.state_dict())


def test_programs_may_read_and_write_the_storage_the_size_and_the_position():
    buffer = filled(4, 5)
    assert (tags_of(buffer._storage), buffer._size, buffer._pos) == ([4, 1, 2, 3], 4, 1)
    buffer._storage, buffer._size, buffer._pos = tagged(10, 14), 2, 2
    buffer.add(tagged(20, 21))
    buffer._storage.set_(slice(0, 1), tagged(7, 8))
    assert set(tags_of(buffer.sample(99))) == {7, 11, 20}


def test_bfloat16_rows_are_sampled():
    buffer = ReplayBuffer(4)
    buffer.add(tagged(3, 4).to(torch.bfloat16))
    assert buffer.sample(2).obs.tolist() == [[3, 3, 3]] * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ReplayBuffer(0), "capacity must be a whole number of at least 1, got 0"),
        (lambda: ReplayBuffer(2.5), "capacity"),
        (lambda: ReplayBuffer("9"), "capacity"),
        (lambda: ReplayBuffer(4).sample(1), "empty buffer"),
        (lambda: filled(4, 1).sample(-1), "batch_size"),
        (lambda: minibatches(tagged(0, 4), -1), "batch_size"),
        (lambda: sample_mixed(filled(4, 1), ReplayBuffer(4), 4), "second buffer, which is empty"),
        (lambda: sample_mixed(filled(4, 1), filled(4, 1), 4, 1.5), "ratio"),
        (lambda: random_stream(2, 2, 0).flatten().flatten(), "already flattened"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@given(st.integers(0, 20), st.integers(1, 25))
def test_minibatches_follow_one_permutation(count, size):
    torch.manual_seed(count)
    batches = [tags_of(batch) for batch in minibatches(tagged(0, count), size)]
    torch.manual_seed(count)
    order = torch.randperm(count).tolist()
    assert batches == [order[start : start + size] for start in range(0, count, size)]
    in_order = [tag for x in minibatches(torch.arange(count), size, shuffle=False) for tag in x]
    assert in_order == list(range(count))


@pytest.mark.parametrize(("ratio", "expected"), [(0, 0), (0.25, 2), (0.5, 4), (1, 8)])
def test_mixed_batches_keep_the_ratio(ratio, expected):
    demonstrations, online = filled(5, 5), ReplayBuffer(5)
    if ratio < 1:
        online.add(tagged(100, 105))
    tags = tags_of(sample_mixed(demonstrations, online, 8, ratio))
    assert [tag < 100 for tag in tags] == [True] * expected + [False] * (8 - expected)


def test_an_episode_sums_without_drift_and_joins_structured_observations():
    obs = make_struct({"position": torch.arange(10_001)})
    episode = Episode(
        obs[:-1], Action(torch.zeros(10_000)), torch.full((10_000,), 0.1), obs[-1], False
    )
    assert episode.cumulated_reward == 1000
    assert torch.equal(episode.all_obs.position, obs.position)
    assert repr(episode) == "Episode(10000 steps, return 1000, truncated)"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_buffer_goes_its_own_way(duplicate):
    buffer = filled(4, 3)
    twin = duplicate(buffer)
    twin.add(tagged(3, 5))
    assert set(tags_of(twin.sample(99))) == {1, 2, 3, 4}
    assert tags_of(buffer.rows()) == [0, 1, 2]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64", "bfloat16", "complex64"])
@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_every_dtype_is_stored_and_sampled(dtype, shape):
    buffer = RingBuffer(4)
    for first in (0, 3):
        buffer.add(Action(torch.arange(first, first + 3).view(shape).to(getattr(torch, dtype))))
    assert set(buffer.sample(99).value.flatten().tolist()) == {2, 3, 4, 5}
