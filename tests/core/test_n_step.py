import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind.data import NStepAccumulator, NStepTransitions, n_step_transitions
from tests.core.batches import random_stream

GAMMA = 0.9


def naive_jumps(rollout, n):
    steps, copies = rollout.reward.shape
    for time in range(steps):
        for copy in range(copies):
            reward = 0.0
            for last in range(time, min(time + n, steps)):
                reward += GAMMA ** (last - time) * float(rollout.reward[last, copy])
                if rollout.done[last, copy]:
                    break
            terminated = bool(rollout.terminated[last, copy])
            discount = 0 if terminated else GAMMA ** (last - time + 1)
            ends = [*rollout.obs[time, copy].tolist(), *rollout.next_obs[last, copy].tolist()]
            yield [*ends, time, reward, terminated, discount]


def assert_jumps(jumps, expected):
    scalars = [jumps.action.value, jumps.reward, jumps.terminated, jumps.discount]
    table = torch.cat([jumps.obs, jumps.next_obs, torch.stack(scalars, 1)], 1)
    torch.testing.assert_close(table, torch.tensor(list(expected)).reshape(-1, 10))


@given(st.integers(1, 10), st.integers(1, 3), st.integers(1, 6), st.integers(0, 999))
def test_jumps_match_a_naive_loop(steps, copies, n, seed):
    rollout = random_stream(steps, copies, seed, end_rate=0.4)
    assert_jumps(n_step_transitions(rollout, n, GAMMA), naive_jumps(rollout, n))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6), st.integers(1, 5), st.integers(0, 999))
def test_pushing_pieces_equals_one_long_rollout(sizes, n, seed):
    rollout, pieces, start = random_stream(sum(sizes), 2, seed, end_rate=0.4), [], 0
    accumulator = NStepAccumulator(n, GAMMA)
    for size in sizes:
        pieces.append(accumulator.push(rollout[start : start + size]))
        start += size
        state, accumulator = accumulator.state_dict(), NStepAccumulator(n, GAMMA)
        accumulator.load_state_dict(state)
    complete = 2 * max(start - n + 1, 0)
    assert_jumps(NStepTransitions.cat(pieces), list(naive_jumps(rollout, n))[:complete])


def test_no_jump_crosses_a_restart_of_the_collector():
    rollout, accumulator = random_stream(20, 2, 0, end_rate=0), NStepAccumulator(3, GAMMA)
    accumulator.push(rollout[:2])
    with pytest.warns(UserWarning, match="counts as new episodes"):
        assert_jumps(accumulator.push(rollout[10:12]), naive_jumps(rollout[:2], 3))


def test_only_time_ordered_steps_are_taken():
    with pytest.raises(ValueError, match=r"\[T, B\] rollout"):
        NStepAccumulator(3, GAMMA).push(random_stream(4, 2, 0).flatten())
