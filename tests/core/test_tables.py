"""Greedy choice, tables for many runs, and an epsilon for each row."""

import numpy as np
import pytest
import torch

from rl_mind.actors import EpsilonGreedy, QTables, greedy


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("best", [0.0, 1e-30, 3e38, torch.inf])
def test_greedy_draws_uniformly_among_the_best_alone(best):
    below = torch.tensor(best).nextafter(torch.tensor(-1.0))
    values = torch.tensor([below, best, -torch.inf, best, best]).expand(100, 60, 5)
    chosen = greedy(values)
    assert chosen.shape == (100, 60)
    shares = chosen.flatten().bincount() / 6000
    assert shares[[0, 2]].tolist() == [0, 0]
    assert shares[[1, 3, 4]].tolist() == pytest.approx([1 / 3] * 3, abs=0.025)


def test_greedy_takes_one_row_and_refuses_nan():
    assert greedy(torch.tensor([1, 3, 2])) == 1
    with pytest.raises(ValueError, match="NaN"):
        greedy(torch.tensor([[1.0, 2.0], [0.0, torch.nan]]))


def test_each_environment_has_a_table_of_its_own():
    q, expected = QTables(3, 5, 2, initial_value=1), np.ones((3, 5, 2), np.float32)
    for _ in range(20):
        state, action, change = torch.randint(5, (3,)), torch.randint(2, (3,)), torch.randn(3)
        q[state, action] += change
        for run in range(3):
            expected[run, state[run], action[run]] += change[run].item()
    np.testing.assert_allclose(q.values, expected, atol=1e-6)
    states = torch.arange(5)[:, None].expand(5, 3)
    torch.testing.assert_close(q[states], q.values.transpose(0, 1))
    assert list(q.state_dict()) == ["values"]


def test_one_table_is_shared_and_only_training_breaks_ties():
    q, states = QTables(1, 2, 4), torch.tensor([0, 1] * 50)
    q[torch.tensor([1]), torch.tensor([2])] = 1.0
    assert set(q(states).value[::2].tolist()) == {0, 1, 2, 3}
    assert set(q(states).value[1::2].tolist()) == {2}
    assert q.act(states).tolist() == [0, 2] * 50


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (torch.tensor([0]), ValueError, "same_step_reset=True"),
        (torch.zeros(6, dtype=torch.long), ValueError, r"collect\(1\)"),
        ((torch.tensor([0, 0, 0]), torch.tensor([[0]] * 3)), ValueError, "one shape"),
        (torch.ones(3, dtype=torch.bool), TypeError, "integers"),
        (0, TypeError, r"q\.values"),
        (torch.tensor([5, 0, 0]), IndexError, "out of bounds"),
    ],
)
def test_an_index_that_could_reach_another_table_is_refused(key, error, message):
    with pytest.raises(error, match=message):
        QTables(3, 5, 2)[key]


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_each_row_explores_at_its_own_rate(kind):
    q = QTables(1, 1, 4)
    q.values[..., 0] = 1
    explorer = EpsilonGreedy(q, kind([0, 0.4, 1] * 2000), 4)
    others = explorer(torch.zeros(6000, dtype=torch.long)).value.view(-1, 3) != 0
    assert others.float().mean(0).tolist() == pytest.approx([0, 0.3, 0.75], rel=0.1)
    with pytest.raises(ValueError, match="6000 rates"):
        explorer(torch.zeros(1, dtype=torch.long))


@pytest.mark.parametrize("epsilon", [[0.1, 1.5], [float("nan")], [[0.1]]])
def test_unfit_rates_are_refused(epsilon):
    with pytest.raises(ValueError, match="epsilon must be"):
        EpsilonGreedy(QTables(1, 1, 2), epsilon, 2)
