"""`pop_finished`, against each copy stepped alone."""

import itertools
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind._shared_collect import watch_finished
from rl_mind.collectors import EpisodeCollector, RolloutCollector, TransitionCollector, _finished
from rl_mind.env import VecEnv
from tests.collect.test_collectors import call_sizes, copies, naive_steps, rows, seeds
from tests.collect.toys import Constant, Counter, Dice, OwnCounter, Threshold

STEPPING = [(TransitionCollector, False), (TransitionCollector, True), (RolloutCollector, True)]


def naive_episodes(count, seed, same_step):
    """For each step of all copies, the (return, length, steps, copy) of the episodes that end."""
    streams = [naive_steps(seed + copy, same_step) for copy in range(count)]
    rewards, steps = [[] for _ in streams], 0
    while True:
        taken = {copy: row for copy, row in enumerate(map(next, streams)) if row}
        steps, ended = steps + len(taken), []
        for copy, (_, _, reward, _, terminated, truncated) in taken.items():
            rewards[copy].append(reward)
            if terminated or truncated:
                ended.append((pytest.approx(sum(rewards[copy])), len(rewards[copy]), steps, copy))
                rewards[copy] = []
        yield ended


def listed(episodes):
    return rows(episodes.returns, episodes.lengths, episodes.steps, episodes.copies)


def take(episodes, steps):
    return [row for ended in itertools.islice(episodes, steps) for row in ended]


@given(st.sampled_from(STEPPING), copies, seeds, call_sizes)
def test_episodes_match_a_naive_loop_across_calls(way, count, seed, sizes):
    kind, same_step = way
    collector = kind(VecEnv(Dice, count, seed, same_step), Threshold())
    expected = naive_episodes(count, seed, same_step)
    for size in sizes:
        collector.collect(size)
        collector.collect(1)
        assert listed(collector.pop_finished()) == take(expected, size + 1)
        assert len(collector.pop_finished()) == 0


@given(copies, seeds, st.booleans(), call_sizes)
def test_an_episode_collector_reports_just_the_episodes_that_it_gave(count, seed, same_step, sizes):
    collector = EpisodeCollector(VecEnv(Dice, count, seed, same_step), Threshold())
    episodes = [episode for size in sizes for episode in collector.collect(size)]
    finished = collector.pop_finished()
    expected = sorted((x.cumulated_reward, len(x)) for x in episodes)
    assert sorted(rows(finished.returns, finished.lengths)) == expected
    assert finished.steps.tolist() == finished.lengths.cumsum(0).tolist()
    assert finished.steps[-1] == collector.steps


@pytest.mark.parametrize(("kind", "same_step"), STEPPING)
@pytest.mark.parametrize("stop", [1, 4, 9])
def test_a_checkpoint_keeps_unpopped_and_unfinished_episodes(kind, same_step, stop, tmp_path):
    first, second = (kind(VecEnv(Dice, 3, seed, same_step), Threshold()) for seed in (0, 99))
    expected = naive_episodes(3, 0, same_step)
    first.collect(5)
    assert listed(first.pop_finished()) == take(expected, 5)
    first.collect(stop)
    checkpoint.save(tmp_path / "saved", collector=first)
    second.collect(7)
    checkpoint.load(tmp_path / "saved", collector=second)
    second.collect(10)
    assert listed(second.pop_finished()) == take(expected, stop + 10)


@pytest.mark.parametrize("stored", ["state", "pickle"])
def test_an_episode_that_began_before_there_was_a_tally_is_left_out(stored):
    collector = TransitionCollector(VecEnv(Counter, 2, 0, True, length=5), Constant(0.0))
    collector.collect(3)
    if stored == "state":
        collector.load_state_dict({k: x for k, x in collector.state_dict().items() if k != "tally"})
    else:
        del collector._tally
        collector = pickle.loads(pickle.dumps(collector))
    collector.collect(7)
    assert listed(collector.pop_finished()) == [(5, 5, 20, 0), (5, 5, 20, 1)]


@pytest.mark.parametrize("same_step", [False, True])
def test_a_fresh_start_drops_the_episodes_under_way(same_step):
    collector = TransitionCollector(VecEnv(Counter, 1, 0, same_step), Constant(0.0))
    collector.collect(2)
    collector.reset()
    collector.collect(3)
    assert listed(collector.pop_finished()) == [(3, 3, 5, 0)]


def test_an_environment_that_reuses_its_tensors():
    collector = RolloutCollector(OwnCounter(), Constant(0.0))
    collector.collect(7)
    assert listed(collector.pop_finished()) == [(6, 3, 3, 0), (6, 3, 6, 0)]


def test_memory_is_bounded_and_a_loss_is_reported(monkeypatch):
    monkeypatch.setattr(_finished, "MAX_KEPT", 10)
    collector = TransitionCollector(VecEnv(Counter, 4, 0, True, length=1), Constant(0.0))
    collector.collect(100)
    assert len(collector._tally._kept) <= 8 * 10
    assert len(collector.state_dict()["tally"]["kept"]) == 10
    with pytest.warns(UserWarning, match="390 earlier"):
        assert collector.pop_finished().steps.tolist() == [392] * 2 + [396] * 4 + [400] * 4


def test_a_watcher_takes_nothing_from_the_user():
    collector = TransitionCollector(VecEnv(Dice, 2, 0), Threshold())
    watched = watch_finished(collector)
    collector.collect(20)
    seen = watched()
    assert len(seen) > 3 and len(watched()) == 0
    assert listed(collector.pop_finished()) == listed(seen)
    assert (seen.returns.dtype, seen.lengths.dtype) == (torch.float32, torch.long)
