"""Replay, minibatches and means keep the members of a stack apart."""

import pytest
import torch
from torch.testing import assert_close

from rl_mind import checkpoint
from rl_mind.core import Action
from rl_mind.data import PrioritizedBuffer, RingBuffer, SequenceBuffer, minibatches
from rl_mind.stacking import Stack

S = 3


def rows(start, stop):
    """Row `i` holds `i`, and so tells whose it is."""
    return Action(torch.arange(start * S, stop * S))


@pytest.mark.parametrize("kind", [RingBuffer, PrioritizedBuffer])
def test_each_member_samples_only_its_own_latest_rows(kind, tmp_path):
    buffer = Stack(range(S)).buffer(kind(5))
    for start, stop in [(0, 2), (2, 6), (6, 13), (13, 14)]:
        buffer.add(rows(start, stop))
        drawn = buffer.sample(200)
        values = getattr(drawn, "data", drawn).value.view(200, S)
        assert len(buffer) == min(stop, 5)
        assert (values % S == torch.arange(S)).all()
        for turns in (values // S).T:
            assert set(turns.tolist()) == set(range(max(stop - 5, 0), stop))
        assert not torch.equal(values[:, 0] // S, values[:, 1] // S)
    with pytest.raises(ValueError, match="as many rows from each member"):
        buffer.add(rows(0, 2)[1:])

    checkpoint.save(tmp_path / "run", buffer=buffer)
    expected, restored = buffer.sample(9), Stack(range(S)).buffer(kind(5))
    checkpoint.load(tmp_path / "run", buffer=restored)
    assert str(vars(restored.sample(9))) == str(vars(expected))
    for other in (Stack(range(5)).buffer(kind(3)), kind(5)):
        with pytest.raises(checkpoint.CheckpointError):
            checkpoint.load(tmp_path / "run", buffer=other)


def test_priorities_are_each_members_own():
    buffer = Stack(range(S)).buffer(PrioritizedBuffer(4, alpha=1))
    buffer.add(rows(0, 4))
    ids = torch.arange(4).repeat_interleave(S)
    errors = (ids == torch.arange(S).repeat(4)) * torch.tensor([1e3, 1e6, 1e9]).repeat(4)
    buffer.update_priorities(ids, errors)
    with pytest.raises(ValueError, match="NaN"):
        buffer.update_priorities(ids[:S], torch.tensor([0, 0, torch.nan]))
    drawn = buffer.sample(20)
    assert drawn.data.value.tolist() == [0, 4, 8] * 20 and drawn.weights.eq(1).all()


def test_minibatches_shuffle_each_member_apart():
    batches = [batch.value.view(-1, S) for batch in Stack(range(S)).minibatches(rows(0, 10), 4)]
    assert [len(batch) for batch in batches] == [4, 4, 2]
    order = torch.cat(batches)
    assert torch.equal(order.sort(0).values.flatten(), rows(0, 10).value)
    assert len({tuple(turns.tolist()) for turns in (order // S).T}) == S


def test_means_deviations_and_single_numbers_are_each_members_own():
    stack, values = Stack(range(S)), torch.randn(5, 2 * S) * torch.tensor([1, 10, 100]).repeat(2)
    weight = stack.parameter(torch.tensor(2.0))
    stack.backward((stack.per_row(weight, 2 * S) * values).mean())
    for member in range(S):
        own = values[:, member::S]
        assert_close(stack.mean(values)[member], own.mean())
        assert_close(weight.grad[member], own.mean())
        expected = (own - own.mean()) / own.std(correction=0)
        assert_close(stack.standardize(values)[:, member::S], expected)
    assert torch.equal(stack.mean(values[0][:, None]), stack.mean(values[0]))
    stack.clip_grad_norm_(weight, 1e-3)
    assert_close(weight.grad.abs(), torch.full((S,), 1e-3))


def test_a_stack_of_one_is_the_plain_program():
    torch.manual_seed(7)
    plain = torch.nn.Linear(2, 2), [batch.value for batch in minibatches(rows(0, 4), 5)]
    stack, buffer = Stack([7]), RingBuffer(3)
    layer = stack.module(torch.nn.Linear, 2, 2)
    assert type(layer) is torch.nn.Linear and torch.equal(layer.weight, plain[0].weight)
    assert_close([batch.value for batch in stack.minibatches(rows(0, 4), 5)], plain[1])
    assert stack.buffer(buffer) is buffer and stack.parameter(torch.tensor(1.0)).shape == ()
    assert torch.equal(stack.members(layer)[0].weight, layer.weight)


def test_stacks_with_other_first_seeds_draw_other_numbers():
    draws = [(Stack(seeds), torch.rand(()).item())[1] for seeds in ([0, 1], [0, 2], [2, 3])]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("seeds", [10, [], [1, 1], [-1], [0.5], [2**32], "01"])
def test_unfit_seeds_are_refused(seeds):
    with pytest.raises((TypeError, ValueError), match="seed"):
        Stack(seeds)


def test_unfit_buffers_are_refused():
    class Mine(RingBuffer):
        pass

    used = RingBuffer(4)
    used.add(rows(0, 1))
    for buffer in (used, Mine(4), SequenceBuffer(8, 2)):
        with pytest.raises(TypeError, match="stack"):
            Stack(range(S)).buffer(buffer)
