"""Statistics against SciPy, known answers and simulated coverage."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.stats
import torch
from hypothesis import given
from hypothesis import strategies as st

from rl_mind import stats
from rl_mind.evaluation import EvalResult
from rl_mind.stats._estimate import bootstrap

A = [-152.0, -171.5, -139.2, -160.1, -148.8, -410.0, -155.3, -143.9]
B = [-188.0, -240.7, -165.4, -199.9, -176.2, -158.0]


def history(*means, **metrics):
    return [
        EvalResult(100 * i, torch.tensor([m - 1.0, m + 1.0]), False, metrics=metrics)
        for i, m in enumerate(means, start=1)
    ]


def test_point_estimates():
    assert stats.mean(A).value == pytest.approx(np.mean(A))
    assert stats.iqm(A).value == pytest.approx(np.mean(sorted(A)[2:6]))
    assert stats.iqm(B).value == pytest.approx(scipy.stats.trim_mean(B, 0.25))
    assert stats.mean(A).runs == 8


def test_with_many_runs_the_interval_is_scipys():
    scores = np.random.default_rng(0).normal(size=100)
    ours = stats.mean(scores, confidence=0.9)
    student = scipy.stats.ttest_1samp(scores, 0).confidence_interval(0.9)
    assert (ours.low, ours.high) == pytest.approx(student, abs=0.01)
    ours = stats.iqm(scores)
    plain = scipy.stats.bootstrap(
        (scores,),
        lambda x, axis: scipy.stats.trim_mean(x, 0.25, axis),
        method="percentile",
        random_state=1,
    ).confidence_interval
    assert (ours.low, ours.high) == pytest.approx(plain, abs=0.025)


@pytest.mark.parametrize(
    ("statistic", "runs", "lowest"), [("mean", 5, 0.87), ("mean", 10, 0.92), ("iqm", 10, 0.92)]
)
def test_simulated_coverage(statistic, runs, lowest):
    # 600 experiments measure the coverage to within about 0.01.
    samples = np.random.default_rng(0).normal(size=(runs, 600))
    _, low, high = bootstrap(samples, statistic, 0.95)
    assert lowest <= np.mean((low <= 0) & (high >= 0)) <= 0.98
    public = getattr(stats, statistic)(samples[:, 0])
    assert (public.low, public.high) == pytest.approx((low[0], high[0]))


def test_an_interval_depends_on_nothing_but_the_scores():
    np.random.seed(0)  # noqa: NPY002
    assert stats.mean(A) == stats.mean(np.array(A[::-1])) == stats.mean(iter(A))
    assert stats.mean(torch.tensor(A, dtype=torch.float64)) == stats.mean(A)
    assert np.random.rand() == np.random.RandomState(0).rand()  # noqa: NPY002


def test_compare_agrees_with_scipy_and_with_counting():
    result = stats.compare(A, B, confidence=0.9)
    welch = scipy.stats.ttest_ind(A, B, equal_var=False)
    assert result.welch_p == welch.pvalue
    assert (result.difference.low, result.difference.high) == welch.confidence_interval(0.9)
    assert result.difference.value == pytest.approx(np.mean(A) - np.mean(B))
    assert result.mann_whitney_p == scipy.stats.mannwhitneyu(A, B).pvalue
    assert result.a == stats.mean(A, confidence=0.9)
    wins = [a > b for a, b in itertools.product(A, B)]
    assert result.probability_of_improvement == pytest.approx(np.mean(wins))


def test_the_summary_names_the_winner_only_when_there_is_one():
    lower = [score - 100 for score in B]
    assert "TD3 scores higher" in str(stats.compare(lower, B, names=("DDPG", "TD3")))
    assert "b has the higher bias" in str(stats.compare(lower, B, quantity="bias"))
    assert "no difference" in str(stats.compare(A, B))
    with pytest.warns(stats.FewSeedsWarning):
        assert "Too few runs" in str(stats.compare(lower[:3], B))


@pytest.mark.filterwarnings("error")
def test_runs_that_all_reach_the_ceiling():
    tie = stats.compare([500] * 5, [500] * 6)
    assert (tie.welch_p, tie.mann_whitney_p, tie.probability_of_improvement) == (1, 1, 0.5)
    assert (tie.a.low, tie.a.high, tie.difference.high) == (500, 500, 0)
    assert stats.compare([500] * 5, [500, 500, 500, 500, 20]).probability_of_improvement == 0.6
    assert stats.compare([0.1] * 7, [0.1] * 6).welch_p == 1


def test_holm_on_a_worked_example():
    assert stats.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert stats.holm({"x": 0.6, "y": 0.7}) == {"x": 1, "y": 1}
    assert stats.holm([]) == []


@given(st.lists(st.floats(0, 0.2), max_size=8))
def test_holm_rejects_what_the_step_down_procedure_does(p_values):
    rejected = set()
    for rank, index in enumerate(np.argsort(p_values)):
        if p_values[index] * (len(p_values) - rank) > 0.05:
            break
        rejected.add(index)
    assert {i for i, p in enumerate(stats.holm(p_values)) if p <= 0.05} == rejected


def test_runs_count_for_their_final_evaluations():
    runs = [history(1, 9, 3, bias=0.5), SimpleNamespace(history=history(0, 4, bias=-1.0))]
    assert stats.final_scores(runs).tolist() == [3, 4]
    assert stats.final_scores(runs, last=np.int64(2)).tolist() == [6, 2]
    assert stats.final_scores(runs, metric="bias").tolist() == [0.5, -1]
    assert stats.mean(runs * 3) == stats.mean([3, 4] * 3)


def test_few_seeds_are_called_out_at_the_callers_line():
    for call in (stats.mean, stats.iqm, lambda scores: stats.compare(A, scores)):
        with pytest.warns(stats.FewSeedsWarning, match="Only 4 runs") as caught:
            call(B[:4])
        assert caught[0].filename == __file__
    with pytest.warns(stats.FewSeedsWarning):
        assert math.isnan(stats.mean([1.0]).low)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: stats.mean(np.zeros((5, 10, 2))), "one number per run"),
        (lambda: stats.mean([r.rewards for r in history(1, 2)]), "one number per run"),
        (lambda: stats.mean(history(1, 2, 3, 4, 5)), "single run"),
        (lambda: stats.mean(history(1)[0]), "single run"),
        (lambda: stats.mean({"td3": A}), "Pick one of"),
        (lambda: stats.mean([]), "empty"),
        (lambda: stats.mean(3.0), "one entry per run"),
        (lambda: stats.mean(["1", "2"]), "numbers or runs"),
        (lambda: stats.mean([*B, math.nan]), "Run 6 of scores.*nan"),
        (lambda: stats.mean(A, confidence=95), "confidence"),
        (lambda: stats.compare(A, [1.0]), "b has one run"),
        (lambda: stats.compare(A, B, confidence=95), "confidence must"),
        (lambda: stats.holm([0.1, math.nan]), "from 0 to 1"),
        (lambda: stats.final_scores([history(1), []]), "run 1 has no evaluation"),
        (lambda: stats.final_scores([history(1)], last=2), "last is 2"),
        (lambda: stats.final_scores([history(1)], last=0), "last must .* at least 1"),
        (lambda: stats.final_scores([history(1, bias=0)], metric="q"), r"no metric 'q'.*'bias'"),
    ],
)
def test_bad_input(call, match):
    with pytest.raises((TypeError, ValueError), match=match):
        call()
