"""Whatever is written in a captured function or done around it, the numbers are eager torch's."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rl_mind import NotReplayedWarning, capture
from tests.core.capturing.world import EVENTS, FIT, OPTIMIZERS, UNFIT, Learner, counting, live

CALL = (6, 1.0)


def compare(habits, days, optimizer="adam"):
    """Assert that capturing changes nothing. Return how often the Python ran, and the warnings."""
    expected, _ = live(lambda update: update, habits, optimizer, days)
    with counting(Learner.update) as calls:
        seen, said = live(capture, habits, optimizer, days)
    torch.testing.assert_close(seen, expected, rtol=0, atol=0, equal_nan=True)
    return len(calls), [x for x in said if x.category is NotReplayedWarning]


@pytest.mark.parametrize("habit", FIT)
def test_tensor_code_is_replayed(habit):
    calls, said = compare([FIT[habit]], [CALL] * 16)
    assert not said
    assert calls <= 10


@pytest.mark.parametrize("reason", UNFIT)
def test_other_code_is_called_and_told_why_once(reason):
    calls, [warning] = compare([UNFIT[reason]], [CALL] * 9)
    assert calls == 9
    assert reason in str(warning.message)
    code = UNFIT[reason].__code__
    assert warning.filename == code.co_filename
    assert 0 <= warning.lineno - code.co_firstlineno <= 2


@pytest.mark.parametrize("event", EVENTS)
def test_no_change_is_missed(event):
    names = "config", "dict", "global", "class attribute", "getattr", "array", "accumulate"
    calls, _ = compare([FIT[name] for name in names], [CALL] * 6 + [event] + [CALL] * 3)
    assert calls < 10  # The recording took two, and at least one call was replayed.


def test_an_optimisers_hook_runs_though_its_rate_is_read():
    _, [warning] = compare([FIT["rate"]], [CALL] * 4 + ["optimiser hook"] + [CALL] * 6)
    assert "hooks" in str(warning.message)


def test_a_schedule_of_the_learning_rate_needs_no_new_recording():
    calls, said = compare([], [CALL, "schedule"] * 30, "fused")
    assert calls <= 10
    assert not said


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(sorted(FIT)), max_size=4, unique=True),
    st.sampled_from(sorted(OPTIMIZERS)),
    st.lists(
        st.tuples(
            st.sampled_from([*EVENTS]),
            st.sampled_from([CALL, CALL, (5, 1.0), (6, 0.5)]),
            st.integers(1, 7),
        ),
        min_size=1,
        max_size=4,
    ),
)
def test_any_program_has_the_numbers_of_eager_torch(habits, optimizer, spells):
    days = [CALL] * 4 + [day for event, call, times in spells for day in (event, *[call] * times)]
    habits.sort(key=lambda name: name != "write_into_the_batch")  # Before a graph holds the batch.
    compare([FIT[name] for name in habits], days, optimizer)
