"""Datasets in files, an episode's transitions, and all the rows of a buffer."""

import zipfile
from dataclasses import dataclass

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind.core import Action, StochasticAction, TensorStruct, make_struct
from rl_mind.data import (
    Episode,
    PrioritizedBuffer,
    ReplayBuffer,
    RingBuffer,
    SequenceBuffer,
    load_dataset,
    save_dataset,
)
from rl_mind.stacking import Stack
from tests.core.batches import random_stream, tagged, tags_of
from tests.core.test_frames import assert_same


@dataclass(frozen=True)
class Shown(TensorStruct):
    obs: TensorStruct
    weight: torch.Tensor


def episode(length, terminated):
    obs = make_struct({"time": torch.arange(length + 1), "a b": torch.rand(length + 1, 2)})
    action = StochasticAction(torch.arange(length), torch.rand(length))
    return Episode(obs[:-1], action, torch.rand(length), obs[-1], terminated)


@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize("length", [1, 4])
def test_an_episodes_transitions(length, terminated):
    whole = episode(length, terminated)
    steps = whole.transitions()
    for time in range(length):
        is_last = time == length - 1
        assert_same(steps.obs[time], whole.obs[time])
        assert_same(steps.action[time], whole.action[time])
        assert_same(steps.next_obs[time], whole.final_obs if is_last else whole.obs[time + 1])
        assert steps.reward[time] == whole.reward[time]
        assert steps.terminated[time] == (is_last and terminated)


@pytest.mark.parametrize("kind", [RingBuffer, ReplayBuffer, PrioritizedBuffer])
@given(st.integers(1, 12), st.integers(1, 3), st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_rows_are_the_latest_oldest_first(kind, capacity, members, sizes):
    buffer, count = Stack(range(members)).buffer(kind(capacity)), 0
    for size in sizes:
        buffer.add(tagged(count, count := count + size * members))
        buffer.rows().reward.zero_()  # They are a copy.
        assert tags_of(buffer.rows()) == list(range(count))[-capacity * members :]


def test_the_rows_of_a_sequence_buffer_are_a_rollout():
    stream, buffer = random_stream(20, 2, 0), SequenceBuffer(24, 3)
    buffer.add(stream[:9])
    buffer.add(stream[9:])
    assert_same(buffer.rows(), stream[-12:])


def test_an_empty_buffer_has_no_rows_to_give():
    with pytest.raises(ValueError, match="empty buffer"):
        ReplayBuffer(5).rows()


@pytest.mark.parametrize(
    "data",
    [
        tagged(0, 5),
        tagged(0, 0),
        random_stream(4, 3, 0)[::2],
        Shown(make_struct({"x": torch.ones(2, 3).byte()}), torch.ones(2).bfloat16()),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_struct_comes_back_as_it_was(data, tmp_path):
    save_dataset(tmp_path / "data", data)
    assert_same(load_dataset(tmp_path / "data"), data)
    with zipfile.ZipFile(tmp_path / "data") as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "npy"}


@pytest.mark.parametrize("lengths", [[], [3, 1, 5]])
def test_episodes_come_back_as_they_were(lengths, tmp_path):
    episodes = [episode(length, length == 3) for length in lengths]
    save_dataset(tmp_path / "data", iter(episodes))
    for got, expected in zip(load_dataset(tmp_path / "data"), episodes, strict=True):
        assert_same(got.transitions(), expected.transitions())
        assert got.terminated is expected.terminated


def test_a_struct_of_another_script_keeps_its_fields(tmp_path):
    foreign = dataclass(frozen=True)(type("Elsewhere", (Shown,), {}))
    save_dataset(tmp_path / "data", foreign(Action(torch.ones(2)), torch.zeros(2)))
    foreign.__name__ = "Gone"
    loaded = load_dataset(tmp_path / "data")
    assert not isinstance(loaded, Shown)
    assert (loaded.obs.value.tolist(), loaded.weight.tolist()) == ([1, 1], [0, 0])


@pytest.mark.parametrize("data", [torch.ones(3), [tagged(0, 2)], episode(2, True), {"a": 1}, None])
def test_other_things_are_refused_and_the_old_file_stays(data, tmp_path):
    save_dataset(tmp_path / "data", tagged(0, 3))
    with pytest.raises(TypeError, match="TensorStruct or a list of episodes"):
        save_dataset(tmp_path / "data", data)
    assert tags_of(load_dataset(tmp_path / "data")) == [0, 1, 2]


@pytest.mark.parametrize(
    "write",
    [
        lambda path: checkpoint.save(path, other=ReplayBuffer(2)),
        lambda path: checkpoint.save(path, dataset=ReplayBuffer(2)),
        lambda path: torch.save(torch.ones(2), path),
        lambda path: path.write_text("obs,action\n"),
    ],
)
def test_other_files_are_refused(write, tmp_path):
    write(tmp_path / "data")
    with pytest.raises(checkpoint.CheckpointError, match="written by save_dataset"):
        load_dataset(tmp_path / "data")
