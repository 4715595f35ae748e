import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.data import PrioritizedBuffer
from rl_mind.data._sum_tree import SumTree
from tests.core.batches import tagged, tags_of


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20).filter(any))
def test_the_tree_matches_a_cumulative_sum(weights):
    tree = SumTree(len(weights))
    tree.set(np.arange(len(weights)), 9.0)
    tree.set(np.arange(len(weights)), np.array(weights, dtype=float))
    mass = np.arange(0, sum(weights), 0.5)
    assert tree.total == sum(weights)
    assert tree.find(mass).tolist() == np.searchsorted(np.cumsum(weights), mass, "right").tolist()
    assert weights[tree.find(np.array([tree.total]))[0]] > 0


def make(capacity, count, alpha=1.0):
    buffer = PrioritizedBuffer(capacity, alpha=alpha, generator=torch.Generator().manual_seed(0))
    buffer.add(tagged(0, count))
    return buffer


def shares(buffer):
    tags = torch.tensor(tags_of(buffer.sample(40_000).data))
    return (tags.bincount() / len(tags)).tolist()


def test_rows_are_drawn_by_priority_and_weighted_against_it():
    buffer = make(7, 3, alpha=0.5)
    buffer.update_priorities(torch.arange(3), torch.tensor([1.0, -4, 25]))
    assert shares(buffer) == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.01)
    batch = buffer.sample(200, beta=0.5)
    assert batch.ids.tolist() == tags_of(batch.data)
    torch.testing.assert_close(batch.weights, torch.tensor([1, 2**-0.5, 5**-0.5])[batch.ids])


def test_new_rows_get_the_top_priority_and_stale_updates_are_skipped():
    buffer = make(2, 2)
    buffer.update_priorities(torch.tensor([0, 1, 1]), torch.tensor([3.0, 2, 1]))
    buffer.add(tagged(2, 3))
    buffer.update_priorities(torch.tensor([0]), torch.tensor([1000.0]))
    assert shares(buffer) == pytest.approx([0, 1 / 4, 3 / 4], abs=0.01)


def test_ids_follow_rows_through_an_oversized_add_and_a_reload():
    buffer, twin = make(5, 13), make(5, 0)
    buffer.update_priorities(torch.tensor([12]), torch.tensor([6.0]))
    twin.load_state_dict(buffer.state_dict())
    for each in (buffer, twin):
        each.add(tagged(13, 14))
    batch, same = buffer.sample(99), twin.sample(99)
    assert batch.ids.tolist() == tags_of(batch.data) == tags_of(same.data)
    assert torch.equal(batch.weights, same.weights)


@pytest.mark.parametrize(
    ("ids", "errors", "message"),
    [
        ([0, 1], [9, torch.nan], "NaN"),
        ([0, 5], [9.0, 9], "must come from this buffer"),
        ([0, 1], [[9.0], [9]], r"shape \[N\]"),
    ],
)
def test_a_refused_update_changes_nothing(ids, errors, message):
    buffer = make(4, 2)
    with pytest.raises(ValueError, match=message):
        buffer.update_priorities(torch.tensor(ids), torch.tensor(errors))
    assert shares(buffer) == pytest.approx([0.5, 0.5], abs=0.01)
