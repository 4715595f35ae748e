"""`FrameStackBuffer` and `FrameStore`, against buffers that keep every stack whole."""

import dataclasses
import importlib
import pickle

import gymnasium as gym
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import checkpoint
from rl_mind._shared_core import named_tensors
from rl_mind.actors import RandomActor
from rl_mind.collectors import RolloutCollector
from rl_mind.core import Action
from rl_mind.data import (
    FrameStackBuffer,
    FrameStore,
    NStepAccumulator,
    ReplayBuffer,
    RingBuffer,
    Rollout,
    Transitions,
)
from rl_mind.env import VecEnv
from tests.interrupting import interrupted_at_each_line


def stacked_stream(steps, copies, n_stack, seed, padding="reset", shades=256):
    """With few `shades`, frames often repeat by chance."""
    generator = torch.Generator().manual_seed(seed)

    def frames(count):
        return torch.randint(shades, (copies, count, 2), generator=generator, dtype=torch.uint8)

    def start():
        new = frames(n_stack)
        padded = {"reset": new[:, -1:], "zero": 0, "warm-up": new[:, :-1]}[padding]
        new[:, :-1] = torch.as_tensor(padded).clone()
        return new

    obs, taken = start(), []
    for time in range(steps):
        next_obs = torch.cat([obs[:, 1:], frames(1)], 1)
        terminated, truncated = torch.rand(2, copies, generator=generator) < 0.15
        tag = time * copies + torch.arange(copies)
        taken.append(Rollout(obs, Action(tag), tag.float(), next_obs, terminated, truncated))
        obs = torch.where((terminated | truncated)[:, None, None], start(), next_obs)
    return Rollout.stack(taken)


def plain(rollout):
    rows = rollout.flatten()
    return Transitions(rows.obs, rows.action, rows.reward, rows.next_obs, rows.terminated)


def assert_same(one, other):
    assert type(one) is type(other)
    torch.testing.assert_close(dict(named_tensors(one)), dict(named_tensors(other)), rtol=0, atol=0)


def pair(capacity, n_stack):
    ours, theirs = (torch.Generator().manual_seed(0) for _ in range(2))
    return FrameStackBuffer(capacity, n_stack, generator=ours), ReplayBuffer(
        capacity, generator=theirs
    )


@pytest.mark.parametrize("padding", ["reset", "zero", "warm-up"])
@given(
    st.integers(1, 40),
    st.integers(1, 4),
    st.integers(1, 4),
    st.lists(st.tuples(st.integers(1, 15), st.sampled_from([0, 0, 0, 2])), min_size=1, max_size=8),
    st.sampled_from([2, 256]),
)
def test_it_holds_what_a_plain_buffer_does(padding, capacity, copies, n_stack, calls, shades):
    stream = stacked_stream(sum(map(sum, calls)), copies, n_stack, capacity, padding, shades)
    (ours, theirs), time = pair(capacity, n_stack), 0
    for size, skipped in calls:  # A gap is what a fresh start of the collector leaves.
        ours.add(stream[time : time + size])
        theirs.add(plain(stream[time : time + size]))
        time += size + skipped
        assert len(ours) == len(theirs)
        assert_same(ours.rows(), theirs.rows())
        assert_same(ours.sample(20), theirs.sample(20))


def gymnasium_stacks():
    def pixels(env):
        space = gym.spaces.Box(0, 255, (4,), "uint8")
        return gym.wrappers.TransformObservation(
            env, lambda x: (x * 99 % 256).astype("uint8"), space
        )

    wrappers = [pixels, lambda env: gym.wrappers.FrameStackObservation(env, 4)]
    return VecEnv("CartPole-v1", 3, 0, True, wrappers, keep_dtype=True, max_episode_steps=20)


def atari_stacks(**options):
    importlib.import_module("ale_py")
    envs = gym.make_vec("ALE/Breakout-v5", 3, max_num_frames_per_episode=200, **options)
    return VecEnv.from_vector(envs, seed=0, same_step_reset=True, keep_dtype=True)


def envpool_stacks():
    options = {"num_envs": 3, "episodic_life": True, "max_episode_steps": 60}
    envs = importlib.import_module("envpool").make_gymnasium("Breakout-v5", **options)
    return VecEnv.from_vector(envs, same_step_reset=True, keep_dtype=True)


@pytest.mark.parametrize(
    "make",
    [gymnasium_stacks, atari_stacks, lambda: atari_stacks(episodic_life=True), envpool_stacks],
)
def test_real_stacks(make):
    torch.manual_seed(0)
    (ours, theirs), ends = pair(200, 4), 0
    with make() as env:
        collector = RolloutCollector(env, RandomActor(env.action_space))
        for _ in range(6):
            rollout = collector.collect(23)
            ours.add(rollout)
            theirs.add(plain(rollout))
            assert_same(ours.rows(), theirs.rows())
            ends += rollout.done.sum()
    assert ends >= 6


def test_each_frame_is_kept_once():
    buffer = FrameStackBuffer(500, 4)
    stream = stacked_stream(1000, 2, 4, 0)
    for start in range(0, 1000, 50):
        buffer.add(stream[start : start + 50])
    state = buffer.state_dict()["store"]
    assert sum(map(len, state["frames"])) == 500 + 4 * 2
    assert len(state["start_frames"]) <= stream[-255:].done.sum()


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 30), st.integers(1, 9))
def test_a_store_serves_n_step_replay(copies, n, capacity, size):
    stream = stacked_stream(60, copies, 3, n)
    store = FrameStore(capacity + n * copies, 3)
    (ours, packed), (theirs, whole) = (
        (RingBuffer(capacity), NStepAccumulator(n, 0.9)) for _ in range(2)
    )
    for start in range(0, 60, size):
        ours.add(packed.push(store.pack(stream[start : start + size])))
        theirs.add(whole.push(stream[start : start + size]))
        if len(theirs):
            assert_same(store.unpack(ours.rows()), theirs.rows())


@pytest.mark.parametrize("before", [0, 3, 30])
@pytest.mark.parametrize("way", ["checkpoint", "pickle"])
def test_it_resumes_exactly(before, way, tmp_path):
    stream = stacked_stream(40, 2, 4, 0)
    (first, theirs), (second, _) = pair(25, 4), pair(25, 4)
    first.add(stream[:before])
    if way == "pickle":
        second = pickle.loads(pickle.dumps(first))
    else:
        second.add(stacked_stream(9, 3, 4, 1))
        checkpoint.save(tmp_path / "saved", buffer=first)
        checkpoint.load(tmp_path / "saved", buffer=second)
        with pytest.raises(ValueError, match="n_stack"):
            checkpoint.load(tmp_path / "saved", buffer=FrameStackBuffer(25, 3))
    second.add(stream[before : before + 5])
    theirs.add(plain(stream[: before + 5]))
    assert_same(second.rows(), theirs.rows())


STREAM = stacked_stream(12, 2, 4, 0)


def changed(change):
    rest = STREAM[6:]
    return dataclasses.replace(rest, obs=change(rest.obs), next_obs=change(rest.next_obs))


@pytest.mark.parametrize(
    ("rollout", "text"),
    [
        (changed(torch.Tensor.float), "keep_dtype=True"),
        (changed(lambda x: x[:, :, 1:]), "Set n_stack"),
        (changed(lambda x: x.flip(2)), "not frame stacks"),
        (changed(lambda x: x[..., :1]), "one buffer per collector"),
        (STREAM[6:, :1], "one buffer per collector"),
        (plain(STREAM), "RolloutCollector"),
        (dataclasses.replace(STREAM, action=Action(torch.zeros(12, 2, 3))), "action"),
    ],
)
def test_a_refused_rollout_changes_nothing(rollout, text):
    buffer = FrameStackBuffer(10, 4)
    buffer.add(STREAM[:6])
    with pytest.raises((TypeError, ValueError), match=text):
        buffer.add(rollout)
    buffer.add(STREAM[6:8])
    assert_same(buffer.rows(), plain(STREAM[3:8]))


def test_frames_that_are_gone_are_not_made_up():
    store = FrameStore(4, 4)
    old = store.pack(STREAM[:2])
    store.pack(STREAM[2:])
    with pytest.raises(ValueError, match="not among the latest 4"):
        store.unpack(old)


def test_ctrl_c_adds_all_or_nothing():
    def make():
        buffer = FrameStackBuffer(10, 4)
        buffer.add(STREAM[:6])
        return buffer

    for buffer in interrupted_at_each_line(make, lambda buffer: buffer.add(STREAM[6:8])):
        stop = int(buffer.rows().reward[-1]) // 2 + 1
        buffer.add(STREAM[stop:9])
        assert stop in (6, 8)
        assert_same(buffer.rows(), plain(STREAM[4:9]))
