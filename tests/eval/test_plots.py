"""What the figures draw, read back from their axes."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure

from rl_mind import plots, stats
from rl_mind.evaluation import CriticBias, EvalResult

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def ax():
    return Figure().subplots()


def line(steps, offset=0.0):
    """A history whose return is a tenth of the step, plus `offset`."""
    return [
        EvalResult(step, torch.tensor([step / 10 + offset]), False, metrics={"bias": -step})
        for step in steps
    ]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_runs_evaluated_at_different_steps_are_interpolated_where_all_have_data(ax):
    runs = [line([100 + 10 * k, 500, 1000 + 10 * k], offset=k) for k in range(5)]
    assert plots.learning_curves({"td3": runs}, ax=ax) is ax
    steps, values = ax.lines[0].get_data()
    assert steps.tolist() == [140, 500, 1000]
    assert values == pytest.approx(steps / 10 + 2)
    band = ax.collections[0].get_paths()[0].vertices
    expected = stats.mean([50 + k for k in range(5)])
    assert sorted(set(band[band[:, 0] == 500, 1])) == pytest.approx([expected.low, expected.high])
    assert legend(ax) == ["td3 (5 runs)"]


def test_options(ax):
    runs = [line([100, 200], offset) for offset in (0, 1, 2, 3, 1000)]
    plots.learning_curves(runs, statistic="iqm", confidence=0.9, show_runs=True, ax=ax)
    assert ax.lines[0].get_ydata().tolist() == [12, 22]
    assert len(ax.lines) == 6
    assert "IQM and 90%" in ax.get_legend().get_title().get_text()
    ax = plots.learning_curves(runs, metric="bias", ax=Figure().subplots())
    assert (ax.lines[0].get_ydata().tolist(), ax.get_ylabel()) == ([-100, -200], "bias")


def test_one_run_gets_a_plain_curve_on_a_new_figure(tmp_path):
    ax = plots.learning_curves(SimpleNamespace(history=line([10, 20])))
    assert ax.lines[0].get_ydata().tolist() == [1, 2]
    assert not ax.collections and ax.get_legend() is None
    ax.figure.savefig(tmp_path / "curve.png")
    assert pyplot.imread(tmp_path / "curve.png").std() > 0
    pyplot.close(ax.figure)


def test_few_seeds_and_a_curve_cut_short_are_called_out(ax):
    with pytest.warns(stats.FewSeedsWarning, match="2 runs in 'ppo'"):
        plots.learning_curves({"ppo": [line([1, 2])] * 2}, ax=ax)
    with pytest.warns(UserWarning, match="stops at step 20"):
        plots.learning_curves([line([10, 20])] + [line([10, 20, 100])] * 4, ax=ax)


def test_final_scores_show_every_run_and_the_interval_of_stats(ax):
    results = {"runs": [line([10, 30], k) for k in range(5)], "numbers": [5, 1, 4, 2, 8, 9]}
    assert plots.final_scores(results, ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == [
        "runs\n5 runs",
        "numbers\n6 runs",
    ]
    assert ax.collections[0].get_offsets()[:, 0].tolist() == [3, 4, 5, 6, 7]
    estimate = stats.mean(results["numbers"])
    marker, _, (bar,) = ax.containers[1]
    assert marker.get_xdata()[0] == pytest.approx(estimate.value)
    assert bar.get_segments()[0][:, 0] == pytest.approx([estimate.low, estimate.high])


def test_the_bias_plot_puts_returns_across_and_values_up(ax):
    bias = CriticBias(q_values=torch.tensor([3.0, 5.0]), returns=torch.tensor([1.0, 2.0]))
    assert plots.critic_bias({"ddpg": bias}, ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[1, 3], [2, 5]]
    assert legend(ax) == ["ddpg: mean bias +2.5", "no bias"]


@pytest.mark.parametrize(
    ("plot", "results", "options", "match"),
    [
        (plots.learning_curves, {}, {}, "empty"),
        (plots.learning_curves, {"a": line([1]), "b": []}, {}, "'b' has no run"),
        (plots.learning_curves, [line([1, 2]), line([3, 4])], {}, "no common step"),
        (plots.learning_curves, line([1, 3, 2]), {}, "must increase"),
        (plots.learning_curves, [line([1]), line([1], np.nan)], {}, "Run 1.*nan"),
        (plots.learning_curves, line([1]), {"statistic": "max"}, "statistic"),
        (plots.learning_curves, {"a": ["one", "two"]}, {}, "run 0 of 'a' must be"),
        (plots.final_scores, {"a": np.ones((5, 3, 2))}, {}, "one number per run"),
        (plots.final_scores, {"a": [1.0] * 5}, {"metric": "bias"}, "plain numbers"),
        (plots.critic_bias, {"a": [line([1])]}, {}, "learning_curves"),
    ],
)
def test_bad_input_draws_nothing(ax, plot, results, options, match):
    with pytest.raises((TypeError, ValueError), match=match):
        plot(results, ax=ax, **options)
    assert not ax.has_data()
