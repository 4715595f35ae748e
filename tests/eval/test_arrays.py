"""Statistics and figures of plain arrays `[runs, steps]`."""

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure

from rl_mind import plots, stats

CURVES = np.arange(15.0).reshape(5, 3)


@pytest.mark.parametrize("curves", [CURVES, torch.tensor(CURVES, requires_grad=True)])
def test_a_row_is_a_run_that_counts_for_its_last_steps(curves):
    assert stats.final_scores(curves, last=2).tolist() == [1.5, 4.5, 7.5, 10.5, 13.5]
    assert stats.mean(curves) == stats.mean(CURVES[:, -1])
    assert stats.summary({"a": curves}, last=3).rows[0].mean == 7
    assert stats.compare(curves + 20, curves).probability_of_improvement == 1


@pytest.mark.parametrize("curves", [CURVES, CURVES.tolist(), torch.tensor(CURVES), CURVES[2]])
def test_the_curve_is_the_mean_of_the_rows(curves):
    for steps in (None, [0, 10, 20]):
        ax = plots.learning_curves({"a": curves}, steps=steps, ax=Figure().subplots())
        assert ax.lines[0].get_xydata().T.tolist() == [steps or [1, 2, 3], [6, 7, 8]]


def test_what_does_not_fit_an_array_is_refused():
    with pytest.raises(ValueError, match="a step for each column"):
        plots.learning_curves(CURVES, steps=range(5))
    with pytest.raises(ValueError, match="plain numbers"):
        plots.learning_curves(CURVES, metric="bias")
    with pytest.raises(TypeError, match="array"):
        plots.learning_curves(np.zeros((5, 3, 2)))


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
def test_the_band_of_many_runs_agrees_with_the_bootstrap(statistic):
    curves = np.random.default_rng(0).exponential(size=(400, 2))
    ax = plots.learning_curves(curves, statistic=statistic, ax=Figure().subplots())
    band = ax.collections[0].get_paths()[0].vertices
    ends, expected = band[band[:, 0] == 2, 1], getattr(stats, statistic)(curves)
    width = expected.high - expected.low
    assert [ends.min(), ends.max()] == pytest.approx([expected.low, expected.high], abs=width / 15)
